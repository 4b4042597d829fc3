package textfile

import (
	"strconv"

	"github.com/ibkit/ibkit/mad"
)

// MTU reads s as a size in bytes or as a wire code.
func (s Span) MTU() (mad.MTU, error) {
	mtu, err := mad.ParseMTU(s.Text)
	if err != nil {
		return 0, s.Errorf("invalid MTU %s: want 256, 512, 1024, 2048 or 4096, or a code from 1 to 5", s.Quoted())
	}
	return mtu, nil
}

// Rate reads s as a rate with its unit or as a wire code.
func (s Span) Rate() (mad.Rate, error) {
	rate, err := mad.ParseRate(s.Text)
	if err != nil {
		return 0, s.Errorf("invalid rate %s: want a rate with its unit, such as 100G, or a code from %d to %d",
			s.Quoted(), mad.Rate2_5, mad.Rate1200)
	}
	if _, notDigits := strconv.Atoi(s.Text); notDigits == nil {
		_, err = s.Number("rate", uint64(mad.Rate1200)) // This refuses what C would read as octal.
	}
	return rate, err
}
