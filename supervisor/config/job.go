package config

import (
	"time"

	"tend/supervisor/schedule"
)

// readKind settles whether s is a service, a oneshot or a job.
func readKind(t table, s *Spec) {
	t.set("oneshot", &s.Oneshot, parseBool)
	when, oneshot := t.pick("every", "schedule"), t.get("oneshot")
	if s.Oneshot && when.given() {
		switch {
		case oneshot.layer < when.layer:
			when = value{}
		case oneshot.layer > when.layer:
			s.Oneshot = false
		default:
			t.failf(oneshot, "a oneshot runs once, so it can't have %s: keep one", when.key)
		}
	}
	if when.given() {
		s.Job = readJob(t, when)
		return
	}
	for _, key := range []string{"timezone", "max_runtime", "overlap", "catch_up", "finish_timeout"} {
		t.refuse(t.get(key), "only a job has it: add every or schedule, or remove it")
	}
}

func readJob(t table, when value) *Job {
	job := &Job{FinishTimeout: time.Hour}
	if t.opt.Init {
		job.FinishTimeout = 20 * time.Second // the container runtime won't wait much longer
	}
	t.set("finish_timeout", &job.FinishTimeout, ParseDuration)
	t.set("max_runtime", &job.MaxRuntime, orUnlimited(ParseDuration, 0))
	t.set("overlap", &job.Overlap, enum[OverlapPolicy](overlapWords))
	t.set("catch_up", &job.CatchUp, parseBool)
	if when.key == "every" {
		t.set("every", &job.Every, parsePause)
		t.refuse(t.get("timezone"), "it applies to schedule, not to every: remove it")
		if job.CatchUp {
			job.CatchUp = false
			t.refuse(t.get("catch_up"), "it applies to schedule; a job with every runs at the start anyway")
		}
		return job
	}
	var zone *time.Location
	t.set("timezone", &zone, orEmpty(cached(t.zones, parseZone)))
	t.set("schedule", &job.Schedule, func(text string) (*schedule.Schedule, error) {
		s, err := schedule.Parse(text, zone)
		if err != nil {
			err = &badValue{text, "a schedule", err.Error()}
		}
		return s, err
	})
	return job
}

func parseZone(text string) (*time.Location, error) {
	name := text
	switch keyword(text) {
	case "utc":
		name = "UTC"
	case "local":
		name = "Local"
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, &badValue{text, "a time zone", `use a name such as "Europe/Berlin" or "UTC"`}
	}
	return zone, nil
}
