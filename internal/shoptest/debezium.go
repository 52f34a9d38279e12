package shoptest

import (
	"fmt"
	"time"
)

func (m *message) debeziumWithSchema() (key, value []byte) {
	key = m.text(`{"schema":`, m.debeziumKey, `,"payload":`).keyObject().text("}").take()
	value = m.text(`{"schema":`, m.debeziumValue, `,"payload":`).envelope(debeziumPrecise).text("}").take()
	return key, value
}

func (m *message) keyObject() *message {
	return m.text(`{"`, m.primaryKey(), `":`).number(m.ID()).text("}")
}

func (m *message) envelope(style spelling) *message {
	var op string
	switch m.Op {
	case Insert:
		op = "c"
		m.text(`{"before":null,"after":`).object(&m.current, nil, style)
	case Update:
		op = "u"
		m.text(`{"before":`).object(&m.before, nil, style).text(`,"after":`).object(&m.current, nil, style)
	case Delete:
		op = "d"
		m.text(`{"before":`).object(&m.current, nil, style).text(`,"after":null`)
	}
	logged, sent := datetime(m.Time), m.Time.Truncate(time.Millisecond)
	m.text(`,"source":{"version":"2.7.3.Final","connector":"mysql","name":"mysql1","ts_ms":`).number(logged.UnixMilli())
	m.text(`,"snapshot":"false","db":"shop","sequence":null`).fineTimes(logged)
	m.text(`,"table":"`, string(m.table), `","server_id":1,"gtid":null,"file":"mysql-bin.000003","pos":`)
	m.number(1000 + 100*int64(m.binlog.index))
	m.text(`,"row":0,"thread":8,"query":null},"transaction":null,"op":"`, op, `","ts_ms":`).number(sent.UnixMilli())
	return m.fineTimes(sent).text("}")
}

func (m *message) fineTimes(t time.Time) *message {
	return m.text(`,"ts_us":`).number(t.UnixMicro()).text(`,"ts_ns":`).number(t.UnixNano())
}

func debeziumSchemas(s *schema) (key, value string) {
	field := func(c column) string {
		return fmt.Sprintf(`{"type":%q,"optional":%t,%s"field":%q}`, c.typ.connect, c.name != s.primaryKey(), c.typ.semantic, c.name)
	}
	name := "mysql1.shop." + string(s.table)
	image := `{"type":"struct","fields":[` + s.join(field) + `],"optional":true,"name":"` + name + `.Value","field":`
	key = `{"type":"struct","fields":[` + field(s.columns[0]) + `],"optional":false,"name":"` + name + `.Key"}`
	value = `{"type":"struct","fields":[` + image + `"before"},` + image + `"after"},` + envelopeFields +
		`],"optional":false,"name":"` + name + `.Envelope","version":2}`
	return key, value
}

const envelopeFields = `{"type":"struct","fields":[` +
	`{"type":"string","optional":false,"field":"version"},` +
	`{"type":"string","optional":false,"field":"connector"},` +
	`{"type":"string","optional":false,"field":"name"},` +
	`{"type":"int64","optional":false,"field":"ts_ms"},` +
	`{"type":"string","optional":true,"name":"io.debezium.data.Enum","version":1,"parameters":` +
	`{"allowed":"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"},` +
	`"default":"false","field":"snapshot"},` +
	`{"type":"string","optional":false,"field":"db"},` +
	`{"type":"string","optional":true,"field":"sequence"},` +
	`{"type":"int64","optional":true,"field":"ts_us"},` +
	`{"type":"int64","optional":true,"field":"ts_ns"},` +
	`{"type":"string","optional":true,"field":"table"},` +
	`{"type":"int64","optional":false,"field":"server_id"},` +
	`{"type":"string","optional":true,"field":"gtid"},` +
	`{"type":"string","optional":false,"field":"file"},` +
	`{"type":"int64","optional":false,"field":"pos"},` +
	`{"type":"int32","optional":false,"field":"row"},` +
	`{"type":"int64","optional":true,"field":"thread"},` +
	`{"type":"string","optional":true,"field":"query"}` +
	`],"optional":false,"name":"io.debezium.connector.mysql.Source","field":"source"},` +
	`{"type":"struct","fields":[` +
	`{"type":"string","optional":false,"field":"id"},` +
	`{"type":"int64","optional":false,"field":"total_order"},` +
	`{"type":"int64","optional":false,"field":"data_collection_order"}` +
	`],"optional":true,"name":"event.block","version":1,"field":"transaction"},` +
	`{"type":"string","optional":false,"field":"op"},` +
	`{"type":"int64","optional":true,"field":"ts_ms"},` +
	`{"type":"int64","optional":true,"field":"ts_us"},` +
	`{"type":"int64","optional":true,"field":"ts_ns"}`
