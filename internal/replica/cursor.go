package replica

import (
	"context"

	"github.com/go-mysql-org/go-mysql/replication"
)

// A cursor finds the transactions in a link's events.
type cursor struct {
	// at is the end of the last whole transaction.
	at *Bookmark
	// open is set inside a transaction, and begun inside one of more than a statement.
	open, begun bool

	onRows      func(*replication.RowsEvent, *replication.EventHeader) error
	onStatement func(*statement, *replication.EventHeader) error
}

// take handles an event, and moves on if that ends a transaction or lies between two.
func (c *cursor) take(event *replication.BinlogEvent) (err error) {
	header := event.Header
	switch e := event.Event.(type) {
	case *replication.HeartbeatEvent:
		return nil
	case *replication.RotateEvent:
		if file := string(e.NextLogName); file != c.at.File {
			c.at.Position, c.at.FileCreated = Position{file, uint32(e.Position)}, 0
		}
		return nil
	case *replication.FormatDescriptionEvent:
		if c.at.FileCreated != 0 && c.at.FileCreated != header.Timestamp {
			return lost("%s is not the file that was read before, so the binlog was reset", c.at.File)
		}
		c.at.FileCreated = header.Timestamp
	case *replication.TransactionPayloadEvent:
		for _, inner := range e.Events {
			if err := c.take(inner); err != nil {
				return err
			}
		}
	case *replication.GTIDEvent, *replication.GtidTaggedLogEvent, *replication.TableMapEvent:
		c.open = true
	case *replication.MariadbGTIDEvent:
		c.open, c.begun = true, !e.IsStandalone()
	case *replication.RowsEvent:
		err = c.onRows(e, header)
	case *replication.XIDEvent:
		c.open, c.begun = false, false
	case *replication.QueryEvent:
		err = c.takeQuery(e, header)
	case *replication.ExecuteLoadQueryEvent:
		err = lost("a LOAD DATA was logged as a statement, by a session with its own binlog_format")
	default:
		switch header.EventType {
		case replication.XA_PREPARE_LOG_EVENT:
			c.open, c.begun = false, false
		case replication.INCIDENT_EVENT:
			err = lost("the server noted after %v that it has left changes out of its binlog", c.at.Position)
		}
	}
	if err == nil && !c.open {
		c.at.Offset = max(c.at.Offset, header.LogPos) // the events that start a link have 0
	}
	return err
}

func (c *cursor) takeQuery(e *replication.QueryEvent, header *replication.EventHeader) error {
	if string(e.Query) == "BEGIN" {
		c.open, c.begun = true, true
		return nil
	}
	s := parseStatement(string(e.Query), string(e.Schema))
	if s.begins("XA", "START") {
		c.begun = true
	} else if s.begins("COMMIT") || s.begins("ROLLBACK") && len(s.tokens) == 1 {
		c.begun = false
	}
	c.open = c.begun
	return c.onStatement(s, header)
}

// walk takes the events from the cursor's position up to end, and calls between, if it is not
// nil, whenever it has moved.
func (s *Server) walk(ctx context.Context, server facts, c *cursor, end Position, wanted func(database, table []byte) bool, between func()) error {
	if !c.at.Before(end) {
		return nil
	}
	link, err := s.connect(ctx, server, c.at.Position, wanted)
	if err != nil {
		return err
	}
	defer link.close()
	for event := range link.events {
		from := c.at.Position
		if err := c.take(event); err != nil {
			return err
		}
		if between != nil && c.at.Position != from {
			between()
		}
		if !c.at.Before(end) {
			return nil
		}
	}
	return link.err
}

func ignoreRows(*replication.RowsEvent, *replication.EventHeader) error { return nil }
