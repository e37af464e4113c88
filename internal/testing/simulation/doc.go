// Package simulation holds the tests that run all services together in virtual time, on the embedded ports and with the
// default timeouts. Each ends by replaying its log against the invariants.
package simulation
