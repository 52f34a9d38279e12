package main

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/topologytest"
)

const cleanEvent = `{"mainType":1,"extType":0,"vccId":"acme","modeParm":"坐席","state":"ready","timestamp":1000}`

func spelled(from, to string) string { return strings.Replace(cleanEvent, from, to, 1) }

func TestOtherSpellingsGiveTheSameEventAndAreKeptAsTheyCame(t *testing.T) {
	for _, text := range []string{
		cleanEvent, "\uFEFF" + cleanEvent + "\r\n", "\u3000" + cleanEvent + "\u00A0", strings.NewReplacer(",", " ,\n", ":", " :\t").Replace(cleanEvent),
		spelled(":1,", `:"1",`), spelled(":1,", ":1.0,"), spelled(":0,", ":-0,"), spelled("1000", `" 1000"`), spelled("1000", "1000.00"),
		spelled("坐席", `\u5750\u5e2d`), spelled("acme", "\u00A0acme\u3000"), spelled("ready", "ready "), spelled("state", `st\u0061te`),
		spelled(`"mainType":1,"extType":0`, `"extType":0,"mainType":1`), spelled("1000", `"01000"`),
		spelled("{", `{"more":{"state":[1,"}"]},`),
	} {
		var got event
		if err := parseEvent([]byte(text), &got); err != nil || got != (event{"1|0|acme|坐席", "1|0", "ready", 1000, got.Original}) {
			t.Errorf("%s gives %+v, %v", text, got, err)
		}
		expectEqual(t, "the original", got.Original.text(got.Subject, got.State, got.Millis), text)
	}
}

func TestPlainEventCarriesNoCopyOfItself(t *testing.T) {
	var got event
	if err := parseEvent([]byte(cleanEvent), &got); err != nil || got.Original.Text != "" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestIntegersKeepEveryDigit(t *testing.T) {
	var got event
	if err := parseEvent([]byte(spelled(":1,", ":123456789012345678901234567,")), &got); err != nil || got.Pair != "123456789012345678901234567|0" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadEventsAreDeadLettersThatNameTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"": "not a JSON object", "[]": "not a JSON object", cleanEvent[:40]: "not a JSON object", spelled(":1,", ":01,"): "not a JSON object",
		spelled(":1,", ":-,"): "not a JSON object", spelled(",", "，"): "not a JSON object", spelled("}", ",}"): "not a JSON object",
		cleanEvent + cleanEvent: "text follows", cleanEvent + ",": "text follows", cleanEvent + "}": "text follows", cleanEvent + "{": "text follows", cleanEvent + "1": "text follows",
		spelled("vccId", "vccid"): "vccId is missing", spelled(`,"timestamp":1000`, ""): "timestamp is missing",
		spelled(`"acme"`, "null"): "vccId is a JSON null", spelled(`"ready"`, "3"): "state is a JSON number", spelled("ready", " "): "state is empty",
		spelled(":1,", ":1.5,"): "mainType is 1.5", spelled(":1,", ":1.0e3,"): "mainType is 1.0e3", spelled("{", `{"state":"x",`): "state appears twice",
		spelled("1000", `"2026-01-01 10:00:00"`): "epoch milliseconds", spelled("1000", "99999999999999999999"): "epoch milliseconds",
		spelled("1000", "1767268801192000"): "check its unit", spelled("acme", "caf\xe9"): "UTF-8", spelled("acme", `\ud800`): "damaged character",
		spelled("acme", strings.Repeat("a", maxFieldBytes+1)): "limit",
	} {
		c := newCentre(t, defaults, 0, topologytest.Options{})
		c.SendBytes("cti", 0, nil, []byte(text))
		c.SendBytes("cti", 0, nil, nil)
		c.send(0, "a", "ready", 0)
		c.Drain()
		if dead := c.DeadLetters(); len(dead) != 1 || dead[0].Value != text || !strings.Contains(dead[0].Headers["cause"], cause) {
			t.Errorf("%.200s gives %.200v; want a dead letter about %q", text, dead, cause)
		}
		c.expectCounts()
	}
}

// Keys that give their fields back cannot be shared by two subjects.
func TestKeysGiveBackTheirFields(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want [subjectFields]string
		object := map[string]any{"state": "ready", "timestamp": 1}
		for i := range want {
			want[i] = rapid.StringOf(rapid.RuneFrom([]rune(`a|\"<é😀`))).Draw(t, "field")
			object[fieldNames[i]] = want[i]
		}
		text, _ := json.Marshal(object)
		var e event
		if err := parseEvent(text, &e); err != nil {
			t.Fatal(err)
		}
		expectEqual(t, "subject", splitKey(e.Subject), want)
		expectEqual(t, "pair", splitKey(e.Pair), [subjectFields]string{want[0], want[1]})
	})
}
