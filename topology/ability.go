package topology

import "github.com/ibkit/ibkit/mad"

// Ability is a width and a speed at which a link can run.
type Ability struct {
	Width mad.Width
	Speed mad.Speed
}

// Ability returns the best that both ends of p's link have enabled, and the best that both support.
// Both are zero unless the link was up when discovery read its ends.
func (p *Port) Ability() (enabled, supported Ability) {
	if p.Peer == nil || p.Info.State <= mad.PortDown || p.Peer.Info.State <= mad.PortDown {
		return Ability{}, Ability{}
	}
	a, b := &p.Info, &p.Peer.Info
	speedsA, speedsB := a.Speeds(&p.EndPort().Info), b.Speeds(&p.Peer.EndPort().Info)
	widths, speeds := a.LinkWidthSupported&b.LinkWidthSupported, speedsA.Supported&speedsB.Supported
	enabled = Ability{(widths & a.LinkWidthEnabled & b.LinkWidthEnabled).Best(), (speeds & speedsA.Enabled & speedsB.Enabled).Best()}
	// Wider links take several connectors, so a port that could join one is at its best at 4x.
	return enabled, Ability{(widths &^ (mad.Width8x | mad.Width12x)).Best(), speeds.Best()}
}

// Exceeds reports whether p's link runs narrower or slower than a.
func (a Ability) Exceeds(p *Port) bool {
	return p.Width.Lanes() < a.Width.Lanes() || p.Speed.LaneMbps() < a.Speed.LaneMbps()
}

// String gives the form "4x NDR".
func (a Ability) String() string { return a.Width.String() + " " + a.Speed.String() }
