package process

// Flush returns once the signals that earlier orders call for have been sent.
func (k *Keeper) Flush() { k.call(k.lookAtDirty) }
