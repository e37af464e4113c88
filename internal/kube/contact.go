package kube

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
)

// contactRetry is the least time between two watches of the cluster's UID.
const contactRetry = time.Second

// Contact tells which cluster answers, and whether one does.
type Contact interface {
	// UID returns that of the Namespace kube-system, which lasts as long as the cluster and is different in every other.
	UID(ctx context.Context) (string, error)
	// WatchUID calls seen with the UID about once in a period, or with the reason why the cluster or its Nodes can't be
	// watched, until ctx ends. Once seen has returned, no Node is reported missing by a cluster with another UID.
	WatchUID(ctx context.Context, period time.Duration, seen func(uid string, err error))
}

// contact is what a client remembers for Contact.
type contact struct {
	// uid is the last that WatchUID has passed on.
	uid atomic.Pointer[string]
	// nodesFailing is set while the Nodes can't be listed or watched.
	nodesFailing atomic.Pointer[failure]
}

type failure struct {
	err         error
	first, last time.Time
}

func (c *client) UID(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	namespace, err := c.core.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		// The text alone, because a caller takes a wrapped NotFound for its own object's.
		return "", errors.New("read the cluster's UID: " + err.Error())
	}
	return string(namespace.UID), nil
}

// WatchUID has the server end each watch after the period, because a silent watch looks the same as a cut one.
func (c *client) WatchUID(ctx context.Context, period time.Duration, seen func(string, error)) {
	period = max(period, time.Second)
	for ctx.Err() == nil {
		pause := time.After(contactRetry)
		if err := c.watchUIDOnce(ctx, period, seen); err != nil && ctx.Err() == nil {
			seen("", err)
		}
		select {
		case <-pause:
		case <-ctx.Done():
		}
	}
}

func (c *client) watchUIDOnce(ctx context.Context, period time.Duration, seen func(string, error)) error {
	if failing := c.nodesFailing.Load(); failing != nil && failing.last.Sub(failing.first) > period && time.Since(failing.last) < period {
		return failing.err
	}
	ctx, cancel := context.WithTimeout(ctx, period*3/2)
	defer cancel()
	stream, err := c.core.Namespaces().Watch(ctx, metav1.ListOptions{
		FieldSelector:   fields.OneTermEqualSelector(metav1.ObjectNameField, metav1.NamespaceSystem).String(),
		ResourceVersion: "0", TimeoutSeconds: new(int64(period.Seconds())),
	})
	if err != nil {
		return err
	}
	defer stream.Stop()
	err = errors.New("the API server gives no answer")
	for event := range stream.ResultChan() {
		if namespace, ok := event.Object.(*corev1.Namespace); ok {
			uid := string(namespace.UID)
			seen(uid, nil)
			c.uid.Store(&uid)
			err = nil
		} else if event.Type == watch.Error && ctx.Err() == nil {
			return apierrors.FromObject(event.Object)
		}
	}
	if ctx.Err() != nil {
		return errors.New("the API server has stopped answering")
	}
	return err
}

// confirmUID comes after each answer that lacks a Node. The address may lead to a rebuilt cluster by now.
func (c *client) confirmUID(ctx context.Context) error {
	expected := c.uid.Load()
	if expected == nil {
		return nil
	}
	uid, err := c.UID(ctx)
	if err == nil && uid != *expected {
		return fmt.Errorf("the cluster's UID has changed from %s to %s", *expected, uid)
	}
	return err
}

// confirmedNodes is the Nodes of the cluster that WatchUID has seen.
type confirmedNodes struct{ *client }

func (c confirmedNodes) List(ctx context.Context, opts metav1.ListOptions) (*corev1.NodeList, error) {
	list, err := c.core.Nodes().List(ctx, opts)
	if err == nil && list.Continue == "" {
		err = c.confirmUID(ctx)
	}
	if err != nil {
		c.noteNodes(ctx, err)
	}
	return list, err
}

func (c confirmedNodes) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	stream, err := c.core.Nodes().Watch(ctx, opts)
	// Such a watch starts with a list.
	if err == nil && opts.SendInitialEvents != nil {
		if err = c.confirmUID(ctx); err != nil {
			stream.Stop()
		}
	}
	c.noteNodes(ctx, err)
	return stream, err
}

func (c confirmedNodes) noteNodes(ctx context.Context, err error) {
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		c.nodesFailing.Store(nil)
		return
	}
	failing := &failure{err: err, first: time.Now(), last: time.Now()}
	if before := c.nodesFailing.Load(); before != nil {
		failing.first = before.first
	}
	c.nodesFailing.Store(failing)
}
