package console

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
)

// A browser is headless Chromium with one page, driven by its DevTools protocol over pipes.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	lastID   int
}

func openBrowser(t *testing.T, chromium, url string) *browser {
	profile := must(os.MkdirTemp("", "millrace-chromium-"))
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--remote-debugging-pipe", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	var pipes [4]*os.File
	for i := 0; i < len(pipes); i += 2 {
		var err error
		if pipes[i], pipes[i+1], err = os.Pipe(); err != nil {
			t.Fatal(err)
		}
	}
	process := exec.Command(chromium, args...)
	process.ExtraFiles = []*os.File{pipes[0], pipes[3]}
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	pipes[0].Close()
	pipes[3].Close()
	_ = pipes[2].SetReadDeadline(time.Now().Add(3 * time.Minute))
	t.Cleanup(func() {
		pipes[1].Close() // which tells Chromium to quit
		defer time.AfterFunc(5*time.Second, func() { _ = process.Process.Kill() }).Stop()
		_ = process.Wait()
		pipes[2].Close()
		_ = os.RemoveAll(profile)
	})
	b := &browser{t: t, commands: pipes[1], replies: bufio.NewReader(pipes[2])}
	target := b.call("Target.createTarget", map[string]any{"url": url}).TargetID
	b.session = b.call("Target.attachToTarget", map[string]any{"targetId": target, "flatten": true}).SessionID
	return b
}

type devToolsResult struct {
	TargetID, SessionID string
	Result              struct{ Value any }
}

func (b *browser) call(method string, params map[string]any) devToolsResult {
	b.lastID++
	command := map[string]any{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	must(b.commands.Write(append(must(json.Marshal(command)), 0)))
	for {
		var reply struct {
			ID     int
			Result devToolsResult
		}
		data, err := b.replies.ReadBytes(0)
		if err != nil || json.Unmarshal(bytes.TrimSuffix(data, []byte{0}), &reply) != nil {
			b.t.Fatalf("Chromium answered %s with %q, %v", method, data, err)
		}
		if reply.ID == b.lastID {
			return reply.Result
		}
	}
}

func (b *browser) eval(expression string) string {
	return fmt.Sprint(b.call("Runtime.evaluate", map[string]any{"expression": expression, "returnByValue": true}).Result.Value)
}

func TestConsoleInABrowserKeepsRecordsAsText(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	const markup = `<img src=x onerror="window.hit=1"><i class=injected>x</i>`
	r := newRig(t, "secret", false)
	r.createInput()
	r.send(1, "b", "100")
	r.send(0, "a", "200")
	r.send(0, markup, "1")
	r.send(0, "c", markup)
	b := openBrowser(t, chromium, r.url)
	shows := func(id, want string) {
		t.Helper()
		r.awaitText(func() string { return b.eval(`document.getElementById("` + id + `")?.textContent`) }, want)
	}
	shows("sentence", "Enter the service's token")
	b.eval(`document.getElementById("token").value = "secret"; document.getElementById("login").requestSubmit()`)
	shows("sentence", "when seconds:1 brings")
	shows("topology", "holds time: partition 1")
	shows("topology", "app.late")
	shows("tasks", "p1")
	shows("late", "Missed the window 00:00:00–00:01:00")
	shows("late", markup)
	shows("dead", markup)
	shows("dead", "invalid duration")
	b.eval(`document.getElementById("every").click()`)
	shows("topology", "EventTime")
	b.eval(`document.getElementById("table").value = "last / totals"; document.getElementById("query").requestSubmit()`)
	shows("entries", "<i class=injected>")
	if got := b.eval(`[window.hit, document.querySelectorAll("main img, .injected").length].join()`); got != ",0" {
		t.Errorf("markup in a record became elements or ran: %s", got)
	}
	if got := b.eval(`try { document.body.innerHTML = "x"; "allowed" } catch { "refused" }`); got != "refused" {
		t.Errorf("parsing a string as markup is %s by the page's policy", got)
	}
}
