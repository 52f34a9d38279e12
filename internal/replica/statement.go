package replica

import (
	"regexp"
	"slices"
	"strings"
)

// A statement is SQL from the binlog, understood only as far as to say what it may do to a table.
// In doubt it says more: that costs a snapshot, where saying less would misread rows.
type statement struct {
	tokens   []token
	database string
}

type token struct {
	text   string
	quoted bool
}

func (t token) is(words ...string) bool {
	return !t.quoted && slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(t.text, word) })
}

// A comment that starts with ! is code. Double quotes enclose a name under ANSI_QUOTES.
var tokenPattern = regexp.MustCompile(`(?s)/\*M?!\d*|\*/|/\*.*?\*/|(?:--\s|#)[^\n]*|'(?:[^'\\]|\\.)*'|"(?:[^"]|"")*"|` + quotedName + `|[\w$\x{80}-\x{10FFFF}]+|\S`)

func parseStatement(sql, database string) *statement {
	s := &statement{database: database}
	for _, text := range tokenPattern.FindAllString(sql, -1) {
		switch {
		case len(text) > 1 && (text[0] == '`' || text[0] == '"'):
			s.tokens = append(s.tokens, token{strings.ReplaceAll(text[1:len(text)-1], text[:1]+text[:1], text[:1]), true})
		case text[0] == '#' || len(text) > 1 && (text[0] == '/' || text[0] == '*' || text[0] == '-'):
		default:
			s.tokens = append(s.tokens, token{text: text})
		}
	}
	if s.begins("SET", "STATEMENT") { // MariaDB's SET STATEMENT variable = value FOR statement
		s.tokens = s.tokens[slices.IndexFunc(s.tokens, func(t token) bool { return t.is("FOR") })+1:]
	}
	return s
}

func (s *statement) at(i int) token {
	if i < len(s.tokens) {
		return s.tokens[i]
	}
	return token{}
}

func (s *statement) begins(words ...string) bool {
	for i, word := range words {
		if !s.at(i).is(word) {
			return false
		}
	}
	return true
}

// skip returns the place of the first token from i on that is none of words.
func (s *statement) skip(i int, words ...string) int {
	for s.at(i).is(words...) {
		i++
	}
	return i
}

// An effect is what a statement does to a table.
type effect uint8

const (
	noEffect effect = iota
	// altered: its columns or key may have changed.
	altered
	// relinked: so may its foreign keys.
	relinked
	truncated
	// undone: rows that were logged may not have been committed.
	undone
	// replaced: it was dropped, renamed or created, or rows came or went in bulk.
	replaced
	// unlogged: it was written to, and only the statement was logged.
	unlogged
)

// A target is a table that statements are tested against.
type target struct {
	*statement
	database, name string
	same           func(a, b string) bool
}

// nameAt reports whether the name that starts at token i is the target's, and where it ends.
func (t target) nameAt(i int) (matches bool, next int) {
	if t.at(i + 1).is(".") {
		return t.same(t.at(i).text, t.database) && t.same(t.at(i+2).text, t.name), i + 3
	}
	return t.same(t.statement.database, t.database) && t.same(t.at(i).text, t.name), i + 1
}

func (t target) namedFrom(i int) bool {
	for matches := false; i < len(t.tokens); {
		if matches, i = t.nameAt(i); matches {
			return true
		}
	}
	return false
}

func (s *statement) effectOn(database, name string, same func(a, b string) bool) effect {
	t := target{s, database, name, same}
	when := func(condition bool, e effect) effect {
		if condition {
			return e
		}
		return noEffect
	}
	verb, object := s.at(0), s.skip(1, "OR", "REPLACE", "ONLINE", "IGNORE")
	subject := s.skip(object+1, "IF", "NOT", "EXISTS")
	isTable := s.at(object).is("TABLE", "TABLES")
	switch {
	case verb.is("ROLLBACK") || s.begins("XA", "ROLLBACK"):
		return undone
	case verb.is("INSERT", "REPLACE", "UPDATE", "DELETE", "WITH"):
		return when(t.namedFrom(1), unlogged)
	case verb.is("TRUNCATE"):
		matches, _ := t.nameAt(s.skip(1, "TABLE"))
		return when(matches, truncated)
	case verb.is("DROP", "RENAME") && isTable:
		return when(t.namedFrom(subject), replaced)
	case (verb.is("DROP") || s.begins("CREATE", "OR")) && s.at(object).is("DATABASE", "SCHEMA"):
		return when(same(s.at(subject).text, database), replaced)
	case verb.is("CREATE") && isTable:
		matches, _ := t.nameAt(subject)
		return when(matches && !s.at(object+1).is("IF"), replaced)
	case verb.is("ALTER") && isTable:
		return t.alter(subject)
	case s.begins("DROP", "INDEX") && strings.EqualFold(s.at(2).text, "PRIMARY"):
		return when(t.namedFrom(3), altered)
	}
	return noEffect
}

// alter judges the clauses of an ALTER TABLE.
func (t target) alter(subject int) (worst effect) {
	ours, start := t.nameAt(subject)
	for i, depth := start, 0; i < len(t.tokens); i++ {
		word, next := t.at(i), t.at(i+1)
		e := noEffect
		switch {
		case word.is("("):
			depth++
		case word.is(")"):
			depth--
		case word.is(",") && depth == 0:
			start = i + 1
		case word.is("RENAME") && !next.is("COLUMN", "INDEX", "KEY"), word.is("WITH") && next.is("TABLE"):
			if other, _ := t.nameAt(t.skip(i+1, "TO", "AS", "TABLE")); ours || other {
				e = replaced
			}
		case !ours:
		case word.is("DROP", "TRUNCATE", "DISCARD", "IMPORT", "CONVERT") && next.is("PARTITION", "TABLESPACE", "TABLE"), t.at(1).is("IGNORE"):
			e = replaced
		case word.is("FOREIGN", "REFERENCES"):
			e = relinked
		case i != start:
		case word.is("ADD", "DROP", "RENAME", "ALTER") && next.is("INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "CHECK", "PARTITION"):
		case !word.is("ALGORITHM", "LOCK", "COMMENT", "AUTO_INCREMENT", "FORCE", "ENABLE", "DISABLE", "ROW_FORMAT"):
			e = altered
		}
		worst = max(worst, e)
	}
	return worst
}
