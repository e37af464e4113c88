package lease

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// Report says what keeps a replica from the work of a lease. It expires as a lease does, so the replica has to repeat it.
type Report struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Standing is what the replicas have said of one lease. A report is nil if there is none.
type Standing struct {
	Held            bool
	Holder, Standby *Report
}

func reportKey(key string, holder bool) string {
	if holder {
		return "report.holder." + key
	}
	return "report.standby." + key
}

// Report stores the report of a lease's holder or of a standby, or withdraws it if it is nil.
func (l *Leases) Report(ctx context.Context, key string, holder bool, report *Report) error {
	ctx, cancel := context.WithTimeout(ctx, l.ttl/4)
	defer cancel()
	if report == nil {
		return l.kv.Delete(ctx, reportKey(key, holder))
	}
	data, err := json.Marshal(report)
	if err == nil {
		_, err = l.kv.Put(ctx, reportKey(key, holder), data)
	}
	return err
}

// Look returns a lease's standing.
func (l *Leases) Look(ctx context.Context, key string) (Standing, error) {
	ctx, cancel := context.WithTimeout(ctx, l.ttl/4)
	defer cancel()
	var failure error
	read := func(key string) []byte {
		entry, err := l.kv.Get(ctx, key)
		if err == nil {
			return entry.Value()
		}
		if !errors.Is(err, jetstream.ErrKeyNotFound) {
			failure = err
		}
		return nil
	}
	standing := Standing{Held: read(key) != nil}
	_ = json.Unmarshal(read(reportKey(key, true)), &standing.Holder)
	_ = json.Unmarshal(read(reportKey(key, false)), &standing.Standby)
	return standing, failure
}
