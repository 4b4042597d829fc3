package bringup

// Ignored holds the changes that a port has accepted and then not made, as devices do with fields
// that they lack. A manager keeps one for each port, so as not to ask for ever. Nil holds none.
type Ignored struct{ asked, got Settings }

// Excuse returns wanted without the changes that a port, which holds held, has already ignored.
func (i *Ignored) Excuse(wanted, held Settings) Settings {
	if i == nil {
		return wanted
	}
	return replace(&wanted, &i.asked, &held, &i.got, &held)
}

// With returns what is known after another Set. A change that was excused, and so not asked for, stays ignored.
func (i *Ignored) With(asked, got Settings) *Ignored {
	if asked == got {
		return i
	}
	if i != nil {
		asked = replace(&asked, &got, &got, &i.got, &i.asked)
	}
	// Addresses are never excused. Without them, all ports of one make that ignore the same fields have equal values.
	asked.LID, asked.SMLID, got.LID, got.SMLID = 0, 0, 0, 0
	return &Ignored{asked, got}
}

// replace returns a with the fields of by in which a equals b and c equals d. Addresses are never replaced.
func replace(a, b, c, d, by *Settings) Settings {
	s := *a
	replaceField(&s.MKey, b.MKey, c.MKey, d.MKey, by.MKey)
	replaceField(&s.Prefix, b.Prefix, c.Prefix, d.Prefix, by.Prefix)
	replaceField(&s.MKeyLease, b.MKeyLease, c.MKeyLease, d.MKeyLease, by.MKeyLease)
	replaceField(&s.Protection, b.Protection, c.Protection, d.Protection, by.Protection)
	replaceField(&s.LMC, b.LMC, c.LMC, d.LMC, by.LMC)
	replaceField(&s.SMSL, b.SMSL, c.SMSL, d.SMSL, by.SMSL)
	replaceField(&s.SubnetTimeout, b.SubnetTimeout, c.SubnetTimeout, d.SubnetTimeout, by.SubnetTimeout)
	replaceField(&s.MTU, b.MTU, c.MTU, d.MTU, by.MTU)
	replaceField(&s.VLs, b.VLs, c.VLs, d.VLs, by.VLs)
	replaceField(&s.HighLimit, b.HighLimit, c.HighLimit, d.HighLimit, by.HighLimit)
	replaceField(&s.HeadOfQueue, b.HeadOfQueue, c.HeadOfQueue, d.HeadOfQueue, by.HeadOfQueue)
	replaceField(&s.VLStalls, b.VLStalls, c.VLStalls, d.VLStalls, by.VLStalls)
	replaceField(&s.PhyErrors, b.PhyErrors, c.PhyErrors, d.PhyErrors, by.PhyErrors)
	replaceField(&s.OverrunErrors, b.OverrunErrors, c.OverrunErrors, d.OverrunErrors, by.OverrunErrors)
	replaceField(&s.EnforceIn, b.EnforceIn, c.EnforceIn, d.EnforceIn, by.EnforceIn)
	replaceField(&s.EnforceOut, b.EnforceOut, c.EnforceOut, d.EnforceOut, by.EnforceOut)
	return s
}

func replaceField[T comparable](a *T, b, c, d, by T) {
	if *a == b && c == d {
		*a = by
	}
}
