package provider

import "strings"

// A machine writes each failure of its join to its console and to JoinFailureFile, as one line that starts with
// failureMark. Other programs write to the console too, so several lines might be torn apart.
const (
	// JoinFailureFile holds a machine's latest failure since it booted, if it has had one, for LastJoinFailure.
	JoinFailureFile = "/run/drover-join-failure"

	failureMark = "drover-join-failed: "
)

// LastJoinFailure returns the latest failure that a machine has reported in this output of its console, or "".
func LastJoinFailure(output string) string {
	// The last line may be half written.
	output = output[:strings.LastIndexByte(output, '\n')+1]
	at := strings.LastIndex(output, failureMark)
	if at < 0 {
		return ""
	}
	line, _, _ := strings.Cut(output[at+len(failureMark):], "\n")
	return strings.TrimSpace(line)
}
