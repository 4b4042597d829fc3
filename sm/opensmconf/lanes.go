package opensmconf

import (
	"math"
	"strconv"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/qos"
)

// withLaneOptions adds qos_sl2vl, qos_ca_vlarb_low and their like.
func withLaneOptions(options map[string]setter) map[string]setter {
	for prefix, ports := range map[string]func(*qos.Settings) *qos.PortSettings{
		"qos_":     func(s *qos.Settings) *qos.PortSettings { return &s.Default },
		"qos_ca_":  func(s *qos.Settings) *qos.PortSettings { return &s.CA },
		"qos_rtr_": func(s *qos.Settings) *qos.PortSettings { return &s.Router },
		"qos_swe_": func(s *qos.Settings) *qos.PortSettings { return &s.Switch },
		"qos_sw0_": func(s *qos.Settings) *qos.PortSettings { return &s.SwitchPort0 },
	} {
		options[prefix+"sl2vl"] = func(r *reader, s setting) (err error) {
			ports(&r.lanes).SLToVL, err = readSLToVL(r, s)
			return err
		}
		options[prefix+"vlarb_high"] = func(r *reader, s setting) (err error) {
			ports(&r.lanes).High, err = readArbitration(r, s)
			return err
		}
		options[prefix+"vlarb_low"] = func(r *reader, s setting) (err error) {
			ports(&r.lanes).Low, err = readArbitration(r, s)
			return err
		}
		options[prefix+"high_limit"] = func(r *reader, s setting) (err error) {
			ports(&r.lanes).HighLimit, err = readHighLimit(r, s)
			return err
		}
	}
	return options
}

// setsLanes reports whether a lane option has a value, and remembers the first that does.
func setsLanes(r *reader, s setting) bool {
	if n, err := strconv.Atoi(s.value.Text); s.value.Text == null || err == nil && n < 0 {
		return false
	}
	if r.firstLaneOption.Text == "" {
		r.firstLaneOption = s.name
	}
	return true
}

func readHighLimit(r *reader, s setting) (*uint8, error) {
	if !setsLanes(r, s) {
		return nil, nil
	}
	limit, err := s.value.Number(s.name.Text, math.MaxUint8)
	return new(uint8(limit)), err
}

func readSLToVL(r *reader, s setting) (*mad.SLToVLTable, error) {
	if !setsLanes(r, s) {
		return nil, nil
	}
	checkLaneList(r, s)
	table, count := &mad.SLToVLTable{}, 0
	for item := range s.value.Split(",") {
		lane, err := item.Number("lane", 15)
		if err != nil {
			return nil, err
		}
		if count < len(table.VLs) {
			table.VLs[count] = mad.VL(lane)
		}
		count++
	}
	switch {
	case count == 0:
		return nil, s.value.Errorf("%s has no value: want the lanes of the 16 service levels, or %s", s.name.Text, null)
	case count < len(table.VLs):
		r.warn(s.value, "%s lists %d of the 16 service levels: the rest use lane 0", s.name.Text, count)
	case count > len(table.VLs):
		r.warn(s.value, "%s lists %d service levels: only the first 16 exist", s.name.Text, count)
	}
	return table, nil
}

func readArbitration(r *reader, s setting) ([]mad.VLWeight, error) {
	const longest = 2 * mad.VLArbitrationPerBlock
	if !setsLanes(r, s) {
		return nil, nil
	}
	checkLaneList(r, s)
	var table []mad.VLWeight
	for item := range s.value.Split(",") {
		laneText, weightText, isPair := item.Cut(":")
		if !isPair {
			return nil, item.Errorf("invalid entry %s in %s: want a lane and its weight, such as 1:64", item.Quoted(), s.name.Text)
		}
		lane, err := laneText.Number("lane", 15)
		if err != nil {
			return nil, err
		}
		weight, err := weightText.Number("weight", math.MaxUint8)
		if err != nil {
			return nil, err
		}
		if len(table) == longest {
			r.warn(item, "%s has more than %d entries: the rest have no effect", s.name.Text, longest)
			break
		}
		if lane == 15 {
			r.warn(item, "lane 15 takes no part in arbitration: this entry is for lane 0, as in OpenSM")
		}
		table = append(table, mad.VLWeight{VL: mad.VL(lane % 15), Weight: uint8(weight)})
	}
	if table == nil {
		return nil, s.value.Errorf("%s has no value: want entries such as 0:64,1:32, or %s", s.name.Text, null)
	}
	return table, nil
}
