package chaos

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

func aisfilter(r *run) (w workload) {
	const firstMMSI, ships, listed = 200_000_000, 1000, 300
	dsn, db, mysqlProxy := proxiedMySQL(r.t)
	w.flags, w.mysql, w.writesMySQL = []string{"--mysql", dsn}, mysqlProxy, true
	var vessels []string
	for i := range listed {
		vessels = append(vessels, fmt.Sprintf("(%d, '%d')", i, firstMMSI+i))
	}
	for _, statement := range []string{
		"CREATE TABLE vessel_info_main (id INT PRIMARY KEY, mmsi VARCHAR(20))",
		"INSERT INTO vessel_info_main VALUES " + strings.Join(vessels, ","),
	} {
		_, err := db.ExecContext(r.ctx, statement)
		must(r.t, err)
	}

	random, matched, rows := r.random(4000), map[string]int64{}, map[[2]int64]int64{}
	for i := range int64(size(20_000)) {
		ship, lon, lat := random.IntN(ships), i%180, i/180 // which tell the positions apart
		value := fmt.Sprintf(`{"mmsi":"%d","lon":%d,"lat":%d.%03d,"speed":"9.5","status":"0"}`, firstMMSI+ship, lon, lat/1000, lat%1000)
		for range 1 + random.IntN(10)/9 { // identical positions are rows of their own
			w.records = append(w.records, &kgo.Record{Topic: "ais", Partition: random.Int32N(inputPartitions), Value: []byte(value)})
			if ship < listed {
				matched[value]++
				rows[[2]int64{lon, lat}]++
			}
		}
	}
	w.check = func(s *service) {
		gotMatched, gotRows := map[string]int64{}, map[[2]int64]int64{}
		for _, record := range s.committed("aisfilter.matched") {
			gotMatched[string(record.Value)]++
		}
		stored, err := db.QueryContext(s.ctx, "SELECT CAST(lon AS SIGNED), CAST(ROUND(lat * 1000) AS SIGNED) FROM ais_position")
		must(s.t, err)
		defer stored.Close()
		for stored.Next() {
			var place [2]int64
			must(s.t, stored.Scan(&place[0], &place[1]))
			gotRows[place]++
		}
		must(s.t, stored.Err())
		expect(s, "aisfilter.matched", gotMatched, matched)
		expect(s, "the table ais_position", gotRows, rows)
	}
	return w
}
