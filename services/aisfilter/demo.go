package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/millrace-go/millrace/service"
)

type demoShip struct {
	name     string
	lon, lat float64
	listed   bool
}

// demo sails five ships, and changes which of them are listed.
func demo(d *service.Demo, _ *flags) {
	numbers := []mmsi{219000101, 2191000, 265000303, 211000404, 257000505}
	names := map[mmsi]string{}
	var ships []demoShip
	for i, name := range []string{"Albatross", "Cormorant", "Gannet", "Petrel", "Skua"} {
		names[numbers[i]], ships = name, append(ships, demoShip{name: name, lon: 10 + rand.Float64(), lat: 56 + rand.Float64()})
	}
	d.Show(matchedRows, func(ship mmsi, r row) string {
		return fmt.Sprintf("matched   %v  %-9s  %.4f N  %.4f E  %s kn", ship, names[ship], r.Lat.V, r.Lon.V, r.Speed.V)
	})
	toggle := func(i int) {
		ships[i].listed = !ships[i].listed
		d.Send(vesselInput, fmt.Appendf(nil, `{"id":%d,"mmsi":%d,"__deleted":"%t"}`, i, uint64(numbers[i]), !ships[i].listed))
	}
	d.Say("Five ships report their positions. Only those of listed vessels are kept, and the list changes as they sail.\n")
	toggle(0)
	for tick := 0; ; tick++ {
		if tick%4 == 0 {
			toggle((tick/4 + 1) % len(ships))
			var listed []string
			for _, s := range ships {
				if s.listed {
					listed = append(listed, s.name)
				}
			}
			d.Say("list      ====== " + strings.Join(listed, ", ") + " ======")
		}
		d.Sleep(400 * time.Millisecond)
		for i := range ships {
			s := &ships[i]
			s.lon, s.lat = s.lon+rand.Float64()/1000, s.lat+rand.Float64()/1000
			d.Send(positionInput, fmt.Appendf(nil, `{"mmsi":"%v","lon":%.5f,"lat":%.5f,"speed":"%.1f","time":%q}`,
				numbers[i], s.lon, s.lat, 8+4*rand.Float64(), time.Now().UTC().Format(time.DateTime)))
		}
		if !d.Sleep(500 * time.Millisecond) {
			return
		}
	}
}
