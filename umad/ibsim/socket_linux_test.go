package ibsim

import (
	"crypto/rand"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/simwire"
)

func TestSendingGivesUpOnASimulatorThatDoesNotRead(t *testing.T) {
	base := "ibkit" + rand.Text()
	frozen, err := bind(simwire.ServerData(base, 0))
	require.NoError(t, err)
	defer frozen.Close()
	client, err := bind(simwire.ClientData(base, 1))
	require.NoError(t, err)
	defer client.Close()
	require.NoError(t, client.connect(simwire.ServerData(base, 0)))
	client.patience = time.Millisecond
	for err == nil {
		err = client.post(&simwire.Frame{})
	}
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}
