package e2e_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const markup = `<script>document.title = "ran"</script><img src="/x">`

func describedGroup(preset string) string {
	return fmt.Sprintf(`
metadata: {name: web}
spec:
  description: '%s'
  fixed_node_count: 4
  template:
    resources: {platform: cpu-d3, preset: %s}
`, markup, preset)
}

func (b *browser) signIn(token string) {
	b.t.Helper()
	b.click("#token")
	b.press(token, kb.Enter)
}

// dragSliderToStart takes the thumb at the right end, where it is while the page is live.
func (b *browser) dragSliderToStart() {
	b.t.Helper()
	b.awaitCount("#slider:enabled", 1)
	box := valueIn[map[string]float64](b, `document.querySelector('#slider').getBoundingClientRect().toJSON()`)
	middle := box["top"] + box["height"]/2
	b.do(chromedp.DragAndDropXY(box["right"]-8, middle, box["left"], middle))
}

func TestTheDashboardFollowsSteersAndReplaysARollout(t *testing.T) {
	t.Parallel()
	tokens := filepath.Join(t.TempDir(), "tokens.yaml")
	operator, viewer := newToken(t, tokens, "alice", "operator", "dev"), newToken(t, tokens, "bob", "viewer", "dev")
	dev, stranger := startDev(t, "web", "--tokens-file", tokens)
	u := stranger.with("DROVER_TOKEN=" + operator)
	awaitTrue(t, "the dashboard's address", func() bool {
		return strings.Contains(dev.Output(), "dashboard is at "+dev.url()+"/\n")
	})
	b := openBrowser(t)

	t.Log("It asks for a token, and lists a group as soon as there is one.")
	b.do(chromedp.Navigate(dev.url()))
	b.signIn("mistyped")
	b.awaitText("#token-problem", "does not know that token")
	b.signIn(operator)
	b.awaitText("main", "No groups yet")
	u.run("apply", "-f", u.file(describedGroup("4vcpu-16gb")))
	b.awaitText(".groups tbody", `(?s)Up to date.*4 of 4`)
	assert.Equal(t, markup, b.text(".groups .description"))
	b.click(".groups a")
	b.awaitCount("#grid [data-tone=good]", 4)
	assert.Equal(t, markup, b.text("#description"))
	b.awaitCount("main script, main img", 0)
	assert.Equal(t, "web · dev · Drover", valueIn[string](b, `document.title`))

	t.Log("It follows a rollout, which a pod holds at the third node, and the focus stays where it was.")
	old := u.nodeNames()
	// A held node goes last, so the fourth is held too.
	pin, lastPin := u.pinInSim(old[2]), u.pinInSim(old[3])
	b.awaitCount("#slider:enabled", 1)
	b.do(chromedp.Focus(chromedp.CSS("#slider")))
	b.press(kb.Tab, kb.ArrowRight, kb.ArrowRight)
	u.run("apply", "-f", u.file(describedGroup("8vcpu-32gb")))
	b.awaitText("#waits", `(?s)DrainBlocked · needs a person.*do-not-disrupt.*remove the annotation.*\(no time limit\)`)
	b.awaitCount("#grid .outdated", 2)
	b.awaitCount("#grid [data-tone=leaving]", 1)
	b.awaitCount(".chart .mark", 2)
	assert.Equal(t, "Rolling out", b.text("#state"))
	require.Equal(t, "grid", b.focused())

	t.Log("The keyboard opens the why of the node that the cursor was left on.")
	b.press(kb.Enter)
	b.awaitText("#why", `(?s)`+old[2]+`.*alice.*do-not-disrupt`)
	b.press(kb.Tab)
	assert.Equal(t, "Close", b.text("#why :focus"), "the grid is one tab stop")
	b.press(kb.Escape)
	b.awaitCount("#why[hidden]", 1)
	assert.Equal(t, "grid", b.focused())

	t.Log("A pause lets the drain finish, and starts no other.")
	b.click("#pause")
	b.awaitText("#state", "^Paused$")
	assert.Contains(t, u.onlyEvent("RolloutPaused").GetAuthor(), "alice")
	u.run("sim", "delete", "-f", pin)
	u.run("sim", "delete", "-f", lastPin)
	b.awaitText("#outdated", "^1$")
	b.awaitCount("#grid .outdated", 1)

	t.Log("The slider replays the history, from which there is no acting.")
	b.awaitCount("#changes li", 3)
	b.dragSliderToStart()
	b.awaitText("#commit", `version 1\)`)
	assert.Contains(t, b.text("#liveness"), "Not live")
	assert.Equal(t, "Provisioning", b.text("#state"))
	b.awaitCount("#grid .cell", 0)
	b.awaitCount(".actions > button:disabled", 2)
	require.Contains(t, b.text("#changes li:nth-child(2)"), "8vcpu-32gb")
	b.click("#changes li:nth-child(2) button")
	b.awaitCount("#grid [data-tone=old]", 4)
	b.awaitText("#outdated", "^4$")

	t.Log("A link to that moment opens it, for a viewer too, who can't act even when live.")
	moment := fmt.Sprintf("at=%d", u.onlyEvent("NodeGroupUpdated").GetVersion())
	awaitTrue(t, "the address to name the moment", func() bool { return strings.HasSuffix(valueIn[string](b, `location.hash`), moment) })
	b.click("#sign-out")
	assert.Zero(t, valueIn[int](b, `sessionStorage.length + localStorage.length + document.cookie.length`))
	b.do(chromedp.Reload())
	b.signIn(viewer)
	b.awaitCount("#grid [data-tone=old]", 4)
	b.click("#back-to-live")
	b.awaitText("#state", "^Paused$")
	assert.Equal(t, []string{"Live", "bob, viewer"}, []string{b.text("#liveness"), b.text("#caller")})
	b.awaitCount(".actions > button:disabled", 2)

	t.Log("An undo says what it will do, and does it only once confirmed.")
	b.click("#sign-out")
	b.signIn(operator)
	b.click("#undo")
	b.awaitText("dialog[open]", `(?s)revision 1\?.*3 nodes.*paused.*8vcpu-32gb\s+4vcpu-16gb`)
	b.press(kb.Enter)
	b.awaitCount("#undo[aria-busy=false]", 1)
	assert.EqualValues(t, 2, u.get().GetStatus().GetRevision())
	b.click("#undo")
	b.click("dialog[open] #undo-confirm")
	b.awaitText("#revision", "^1$")
	b.awaitCount("#pause[aria-busy=false]", 1)
	b.click("#pause")
	b.awaitText("#state", "^Up to date$")
	b.awaitCount("#grid [data-revision='1'][data-tone=good]", 4)
	b.assertQuiet(dev.url(), operator, viewer)

	t.Log("It says when it is stale, and reconnects.")
	dev.Kill()
	b.awaitText("#liveness", "^Stale$")
	b.click("#pause")
	b.awaitText("#action-note", "No answer came")
	dev.start()
	dev.await("/readyz")
	u.run("scale", "web", "5")
	b.awaitCount("#grid [data-tone=good]", 5)
	b.awaitText("#liveness", "^Live$")
}
