package opensmconf

import (
	"errors"
	"path/filepath"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/qos"
)

func readPartitions(r *reader) {
	named := r.orDefault(r.partitions, "partition_config_file", stockPartitions, "-P")
	// Every file that OpenSM generates names this one, and only sites with partitions have it.
	// Another path on a command line is more likely mistyped.
	if named.path != "" && r.neverExisted(named.path) && (inFile(named.at) || r.isStock(named.path, stockPartitions)) {
		r.partitionsAbsent = true
		r.warn(named.at, "%s: this host has no %s, so the fabric is one open partition, unless the stored state or the ports show a policy",
			named.option, named.path)
		return
	}
	const advice = `for one open partition, write "Default=0x7fff, ipoib : ALL=full;" to it`
	file, err := r.openNamed(named, textfile.MaxPartitionsSize, advice)
	if !r.ok(err) || file == nil {
		return
	}
	checkSavedForm(r, file, strict, "OpenSM may reject the file and make every port a full member of the default partition")
	policy, err := partition.Read(textfile.NewReader(file.Name, file.Text))
	if r.ok(err) {
		r.Config.Partitions = policy
		remarksOn(r, file, policy.Check(nil, partition.Options{AllowBoth: r.Config.Isolation.AllowBoth, IgnoreSLs: !r.qos}))
	}
}

func readQoS(r *reader) {
	named := r.qosPolicy
	if r.qos {
		r.Config.QoS = &r.lanes
		named = r.orDefault(named, "qos_policy_file", stockQoSPolicy, "-Y")
	} else if r.firstLaneOption.Text != "" {
		r.warn(r.firstLaneOption, "%s and the other lane options have no effect without qos TRUE (-Q)", r.firstLaneOption.Text)
	}
	// Every file that OpenSM generates names this one, and few sites have it.
	usual := inFile(named.at) && filepath.Base(named.path) == stockQoSPolicy || r.isStock(named.path, stockQoSPolicy)
	switch {
	case named.path == "":
	case usual && r.neverExisted(named.path):
		if r.qos {
			r.warn(named.at, "%s: this host has no %s, so paths take the SL of their partition", named.option, named.path)
		}
	case r.qos:
		policy, err := readQoSPolicy(r, named)
		r.Config.QoSPolicy = policy
		r.ok(err)
	default:
		r.warn(named.at, "the QoS policy %s has no effect without qos TRUE (-Q)", named.path)
		if r.checking && !inFile(named.at) {
			_, err := readQoSPolicy(r, named)
			r.tolerate(err)
		}
	}
}

func readQoSPolicy(r *reader, named namedFile) (*qos.Policy, error) {
	file, err := r.openNamed(named, textfile.MaxQoSPolicySize, "for no policy, set the option to (null)")
	if err != nil {
		return nil, err
	}
	checkSavedForm(r, file, strict, "OpenSM may reject the whole policy")
	policy, err := qos.ReadPolicy(textfile.NewReader(file.Name, file.Text))
	if err != nil {
		return nil, err
	}
	partitions := r.Config.Partitions
	if partitions == nil && r.partitionsAbsent {
		partitions = partition.Default()
	}
	remarksOn(r, file, policy.Check(partitions))
	return policy, nil
}

// remarksOn keeps the warnings about a policy, each with the file's name.
func remarksOn(r *reader, file *source, warnings []error) {
	for _, warning := range warnings {
		if _, placed := errors.AsType[*ParseError](warning); !placed {
			warning = &ParseError{File: file.Name, Err: warning}
		}
		r.Warnings = append(r.Warnings, warning)
	}
}
