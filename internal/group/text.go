package group

import "fmt"

// Brief returns another system's error as valid text that is short enough for an event.
func Brief(err error) string { return fmt.Sprintf("%.500s", string([]rune(err.Error()))) }
