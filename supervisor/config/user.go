package config

import (
	"cmp"
	"math"
	"os/user"
	"slices"
	"strconv"
	"strings"
)

// lookupUser reads USER or USER:GROUP, each a name or a number. As in a
// container, a group that is named is the only one.
func lookupUser(text string) (*User, error) {
	name, group, hasGroup := strings.Cut(strings.TrimSpace(text), ":")
	u := account(name)
	if u == nil {
		return nil, &badValue{text, "a user on this machine", "create the user, or give a uid"}
	}
	if !hasGroup {
		return u, nil
	}
	if g, err := user.LookupGroup(group); err == nil {
		group = g.Gid
	}
	gid, ok := parseID(group)
	if !ok {
		return nil, &badValue{text, "a user and a group on this machine", "create the group, or give a gid"}
	}
	u.GID, u.Groups = gid, []uint32{gid}
	return u, nil
}

// account returns the user with a name or uid, or nil. A uid needs no passwd
// entry.
func account(name string) *User {
	lookup := user.Lookup
	uid, numeric := parseID(name)
	if numeric {
		name, lookup = strconv.FormatUint(uint64(uid), 10), user.LookupId
	}
	entry, err := lookup(name)
	if err != nil && numeric {
		return &User{UID: uid, GID: uid, Groups: []uint32{uid}, Name: name, Home: "/"}
	} else if err != nil {
		return nil
	}
	u := &User{Name: entry.Username, Home: cmp.Or(entry.HomeDir, "/")}
	u.UID, _ = parseID(entry.Uid)
	u.GID, _ = parseID(entry.Gid)
	u.Groups = []uint32{u.GID}
	groups, _ := entry.GroupIds() // an image may have no /etc/group
	for _, group := range groups {
		if gid, ok := parseID(group); ok {
			u.Groups = append(u.Groups, gid)
		}
	}
	slices.Sort(u.Groups)
	u.Groups = slices.Compact(u.Groups)
	return u
}

// parseID reads a uid or gid. To the kernel, the highest means "no change".
func parseID(text string) (uint32, bool) {
	n, err := strconv.ParseUint(text, 10, 32)
	return uint32(n), err == nil && n != math.MaxUint32
}
