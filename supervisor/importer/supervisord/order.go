package supervisord

import (
	"slices"
	"strings"

	"tend/supervisor/importer/draft"
)

// mostDependencies keeps depends_on short, and the config linear in its source.
const mostDependencies = 8

// orderByPriority has each program depend on those of the next lower priority.
// Only lasting ones are depended on: a priority never kept a program waiting.
func (c *converter) orderByPriority() {
	sorted := slices.DeleteFunc(slices.Clone(c.programs), func(p *program) bool { return p.byPlugin })
	slices.SortStableFunc(sorted, func(a, b *program) int { return slices.Compare(a.rank[:], b.rank[:]) })
	var before []string
	for len(sorted) > 0 {
		end := slices.IndexFunc(sorted, func(p *program) bool { return p.rank != sorted[0].rank })
		if end < 0 {
			end = len(sorted)
		}
		tier, later := sorted[:end], sorted[end:]
		dependOn(tier, before)
		var lasting []string
		for _, p := range tier {
			if p.lasting {
				lasting = append(lasting, p.table.Name)
			} else if len(later) > 0 && p.sec.get("priority") != nil {
				p.note("priority", "programs of a later priority don't wait for this one, since it may not be running; for a task that must finish first, use oneshot and depends_on")
			}
		}
		if lasting != nil {
			before = lasting
		}
		sorted = later
	}
}

// dependOn puts a tier after the named programs. Where they are many, one of
// the tier waits for them all and the others wait for that one.
func dependOn(tier []*program, names []string) {
	if len(names) == 0 {
		return
	}
	gate, rest := -1, names
	if len(names) > mostDependencies {
		if gate = slices.IndexFunc(tier, func(p *program) bool { return p.lasting }); gate >= 0 {
			rest = []string{tier[gate].table.Name}
		} else {
			rest = names[:mostDependencies]
			tier[0].note("priority", "programs of this priority wait for only %d of the %d before them", len(rest), len(names))
		}
	}
	for i, p := range tier {
		if i == gate {
			p.table.Set("depends_on", draft.Strings(names...))
		} else {
			p.table.Set("depends_on", draft.Strings(rest...))
		}
	}
}

// waitKey belongs to the supervisord-dependent-startup plugin, and lists NAME:STATE pairs.
const waitKey = "dependent_startup_wait_for"

// orderByPlugin has each program depend on those that its waitKey names.
func (c *converter) orderByPlugin() {
	byName, oneshots := map[string]*program{}, map[*program]bool{}
	for _, p := range c.programs {
		byName[p.table.Name] = p
	}
	for _, p := range c.programs {
		if !p.byPlugin {
			continue
		}
		var names []string
		for wait := range strings.FieldsSeq(p.sec.raw(waitKey)) {
			name, state, _ := strings.Cut(wait, ":")
			other, exited := byName[name], strings.EqualFold(state, "exited")
			if other == nil || exited && other.restart == "always" {
				p.note(waitKey, "the wait for %s is left out: no imported program will get there", wait)
				continue
			}
			if exited && !oneshots[other] {
				oneshots[other] = true
				other.table.Set("oneshot", draft.Bool(true))
			}
			names = append(names, other.table.Name)
		}
		if names != nil {
			p.table.Set("depends_on", draft.Strings(names...))
		}
	}
}
