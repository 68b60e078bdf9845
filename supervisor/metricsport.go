package supervisor

import (
	"time"

	"tend/supervisor/metrics"
)

// metricsRetry is the pause between tries at a port that can't be had.
const metricsRetry = 5 * time.Second

type metricsServer struct {
	address string
	stop    func()
	trouble error
}

func (s *Supervisor) serveMetrics(address string) {
	if s.metrics != nil && s.metrics.address == address {
		return
	}
	if s.metrics != nil && s.metrics.stop != nil {
		s.metrics.stop()
	}
	if s.metrics = (&metricsServer{address: address}); address != "" {
		go s.bindMetrics(s.metrics)
	}
}

func (s *Supervisor) bindMetrics(m *metricsServer) {
	stop, err := metrics.Serve(m.address, s.Status)
	s.tasks.Post(func() {
		switch {
		case s.metrics != m && err == nil:
			stop()
		case s.metrics != m:
		case err == nil:
			m.stop, m.trouble = stop, nil
		default:
			if m.trouble == nil {
				s.log.warn("can't serve metrics, and will keep trying: " + err.Error())
			}
			m.trouble = err
			time.AfterFunc(metricsRetry, func() { s.bindMetrics(m) })
		}
	})
}
