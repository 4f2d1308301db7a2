package rows

import "errors"

var errSurvey = errors.New("the records have new fields")

type inference struct{}

func (*inference) wanted(*plan) bool  { return false }
func (*plan) overflows() int          { return 0 }
func (*conversion) survey(mark) error { return nil }
func (*conversion) planJSON() error   { return nil }
