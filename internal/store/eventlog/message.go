package eventlog

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Message is a commit as it is stored.
type Message struct {
	Cluster, GroupID string
	Headers          map[string]string
	Data             []byte
}

// MessageOf returns what Append would store, without a trace.
func MessageOf(commit *v1.Commit) (Message, error) {
	data, err := proto.Marshal(commit)
	headers := map[string]string{formatHeader: strconv.Itoa(int(commit.GetFormat()))}
	return Message{Cluster: commit.GetCluster(), GroupID: commit.GetGroupId(), Headers: headers, Data: data}, err
}

// Format is 0 if the message has no readable format header.
func (m Message) Format() int {
	format, _ := strconv.Atoi(m.Headers[formatHeader])
	return format
}

func (l *Log) natsMsg(m Message) *nats.Msg {
	msg := &nats.Msg{Subject: l.publishPrefix + m.Cluster + "." + m.GroupID, Data: m.Data, Header: nats.Header{}}
	for key, value := range m.Headers {
		msg.Header.Set(key, value)
	}
	return msg
}

// Read calls each for the messages from sequence after+1 to last.
func (l *Log) Read(ctx context.Context, after, last uint64, each func(Message) error) error {
	if after >= last {
		return nil
	}
	subscriber := l.Subscriber(after)
	defer subscriber.Close()
	incoming, err := subscriber.Subscribe(ctx, Topic)
	if err != nil {
		return err
	}
	for msg := range incoming {
		at := PositionOf(msg)
		m := Message{Cluster: at.Cluster, GroupID: at.GroupID, Headers: map[string]string{}, Data: msg.Payload}
		for key, value := range msg.Metadata {
			// Drop NATS' own headers, because the server would act on them again in a restore.
			if key != subjectKey && !strings.HasPrefix(key, "Nats-") {
				m.Headers[key] = value
			}
		}
		if err := each(m); err != nil || at.Sequence == last {
			return err
		}
		msg.Ack()
	}
	return fmt.Errorf("the log could not be read to its end: %w", cmp.Or(subscriber.Close(), ctx.Err()))
}
