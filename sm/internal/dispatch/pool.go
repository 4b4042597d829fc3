package dispatch

// Pool recycles what a source keeps for each job. A large bring-up has millions of jobs,
// and their garbage would double the manager's memory. Only the loop may use it.
type Pool[T any] struct {
	done func(*T, error) error
	free []*pooled[T]
}

type pooled[T any] struct {
	state T
	done  func(error) error
}

// NewPool returns a pool whose jobs end in done. That must not keep the state, or any pointer into it.
func NewPool[T any](done func(*T, error) error) *Pool[T] { return &Pool[T]{done: done} }

// Take returns a zero state for a job, and the [Job.Done] that goes with it.
func (p *Pool[T]) Take() (*T, func(error) error) {
	if last := len(p.free) - 1; last >= 0 {
		taken := p.free[last]
		p.free, taken.state = p.free[:last], *new(T)
		return &taken.state, taken.done
	}
	made := new(pooled[T])
	made.done = func(err error) error {
		err = p.done(&made.state, err)
		p.free = append(p.free, made)
		return err
	}
	return &made.state, made.done
}
