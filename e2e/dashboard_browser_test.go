package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

// browser is one tab of headless Chromium, used with a mouse and a keyboard.
type browser struct {
	t   *testing.T
	tab context.Context

	mu       sync.Mutex
	requests []string
	console  []string
}

func openBrowser(t *testing.T) *browser {
	t.Helper()
	// chromedp adds --no-sandbox, for root only.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testbed.Tool(t, "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1280, 1100),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	program, stopProgram := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stopProgram)
	tab, closeTab := chromedp.NewContext(program)
	t.Cleanup(closeTab)
	require.NoError(t, chromedp.Do(tab), "starting Chromium")

	b := &browser{t: t, tab: tab}
	messages, requests := chromedp.Console(tab), chromedp.Events(tab, network.RequestWillBeSent)
	go func() {
		for message, err := range messages {
			if err == nil && message.Type != chromedp.ConsoleDebug {
				b.note(&b.console, fmt.Sprint(message, " at ", message.URL))
			}
		}
	}()
	go func() {
		for sent, err := range requests {
			if err == nil {
				b.note(&b.requests, sent.Request.URL+sent.Request.URLFragment)
			}
		}
	}()
	return b
}

func (b *browser) note(list *[]string, entry string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, entry)
}

// assertQuiet checks the console and the requests so far. Chromium itself logs the refusal that tells the page to ask for a token.
func (b *browser) assertQuiet(origin string, secrets ...string) {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	wantsToken := regexp.MustCompile(fmt.Sprintf(`status of %d .*/GetServerInfo$`, http.StatusUnauthorized)).MatchString
	assert.True(b.t, slices.ContainsFunc(b.console, wantsToken), "the console is being read")
	assert.Empty(b.t, slices.DeleteFunc(slices.Clone(b.console), wantsToken))
	assert.Contains(b.t, b.requests, origin+"/dashboard/main.js")
	for _, url := range b.requests {
		assert.True(b.t, strings.HasPrefix(url, origin+"/"), "a request to %s", url)
		for _, secret := range secrets {
			assert.NotContains(b.t, url, secret)
		}
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, testbed.Patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

// valueIn returns the value of a JavaScript expression.
func valueIn[T any](b *browser, expression string) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, testbed.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err, expression)
	return value
}

func (b *browser) awaitCount(selector string, count int) {
	b.t.Helper()
	testbed.Await(b.t, fmt.Sprintf("%d of %s", count, selector), func(context.Context) error {
		if found := valueIn[int](b, fmt.Sprintf(`document.querySelectorAll(%q).length`, selector)); found != count {
			return fmt.Errorf("there are %d, on a page that says %q", found, b.text("body"))
		}
		return nil
	})
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return valueIn[string](b, fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ''`, selector))
}

func (b *browser) awaitText(selector, pattern string) {
	b.t.Helper()
	testbed.Await(b.t, fmt.Sprintf("%s to match %s", selector, pattern), func(context.Context) error {
		if !regexp.MustCompile(pattern).MatchString(b.text(selector)) {
			return fmt.Errorf("the page says %q", b.text("body"))
		}
		return nil
	})
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.awaitCount(selector+":not(:disabled)", 1)
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) press(keys ...string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(strings.Join(keys, "")))
}

func (b *browser) focused() string {
	b.t.Helper()
	return valueIn[string](b, `document.activeElement.id`)
}
