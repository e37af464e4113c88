package group

import (
	"regexp"
	"strconv"
)

var versionText = regexp.MustCompile(`^(\d{1,3}\.(?:0|[1-9]\d{0,2}))(?:-nebius-node\.([1-9]\d{0,8}))?$`)

// ParseVersion splits spec.version into MAJOR.MINOR and the pinned image, which is 0 if there is none.
func ParseVersion(version string) (minor string, pinned int32, ok bool) {
	parts := versionText.FindStringSubmatch(version)
	if parts == nil {
		return "", 0, false
	}
	number, _ := strconv.ParseInt(parts[2], 10, 32)
	return parts[1], int32(number), true
}
