package launcher

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"dfccl/gocore/rendezvous"
)

// Environments are NAME=value pairs that end in semicolons. The last value wins.
const (
	torchrun = "RANK=1;WORLD_SIZE=4;LOCAL_RANK=1;LOCAL_WORLD_SIZE=4;MASTER_ADDR=node;MASTER_PORT=29500;" +
		"TORCHELASTIC_RUN_ID=none;TORCHELASTIC_RESTART_COUNT=0;"
	openMPI = "OMPI_COMM_WORLD_RANK=2;OMPI_COMM_WORLD_SIZE=3;OMPI_COMM_WORLD_LOCAL_RANK=2;" +
		"OMPI_COMM_WORLD_LOCAL_SIZE=3;"
	openMPI4 = openMPI + "PMIX_NAMESPACE=1578434561;OMPI_MCA_orte_precondition_transports=5d5a-ca70;"
	openMPI5 = openMPI + "PMIX_NAMESPACE=prterun-node-13012@1;"
	mpich    = "PMI_RANK=1;PMI_SIZE=2;MPI_LOCALRANKID=1;MPI_LOCALNRANKS=2;"
	intelMPI = mpich + "I_MPI_HYDRA_UUID=0433-7af8;"
	sbatch   = "SLURM_JOB_ID=77;SLURM_PROCID=0;SLURM_LOCALID=0;SLURM_NTASKS=8;"
	srun     = sbatch + "SLURM_STEP_ID=3;SLURM_STEP_NUM_TASKS=6;SLURM_STEP_NUM_NODES=1;" +
		"SLURM_PROCID=5;SLURM_LOCALID=5;"

	torchName = "torchrun 29500 node none 0"
	mpiName   = "mpirun prterun-node-13012@1"
)

type arguments struct {
	rank, size int
	where      string
}

var none = arguments{Unset, Unset, ""}

func resolve(args arguments, environment string) (Place, error) {
	values := map[string]string{}
	for pair := range strings.SplitSeq(environment, ";") {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return Resolve(args.rank, args.size, args.where, func(name string) string { return values[name] })
}

func at(rank, size, localRank int, dir, name string) Place {
	return Place{Rank: rank, Size: size, LocalRank: localRank, Address: rendezvous.Address{Dir: dir, Name: name}}
}

func TestResolve(t *testing.T) {
	for name, c := range map[string]struct {
		args arguments
		env  string
		want Place
	}{
		"torchrun":            {none, torchrun, at(1, 4, 1, "", torchName)},
		"torchrun restarted":  {none, torchrun + "TORCHELASTIC_RESTART_COUNT=1", at(1, 4, 1, "", "torchrun 29500 node none 1")},
		"Open MPI 4":          {none, openMPI4, at(2, 3, 2, "", "mpirun 1578434561 5d5a-ca70")},
		"Open MPI 5":          {none, openMPI5, at(2, 3, 2, "", mpiName)},
		"Intel MPI":           {none, intelMPI, at(1, 2, 1, "", "hydra 0433-7af8")},
		"srun":                {none, srun, at(5, 6, 5, "", "srun 77 3")},
		"srun with PMI-2":     {none, srun + "PMI_RANK=5;PMI_SIZE=6", at(5, 6, 5, "", "srun 77 3")},
		"torchrun in srun":    {none, srun + torchrun, at(1, 4, 1, "", torchName)},
		"torchrun per host":   {none, srun + "SLURM_STEP_NUM_NODES=6;" + torchrun, at(1, 4, 1, "", torchName)},
		"torchrun in mpirun":  {none, openMPI5 + torchrun, at(1, 4, 1, "", torchName)},
		"mpirun in srun":      {none, srun + openMPI5, at(2, 3, 2, "", mpiName)},
		"mpirun in a pod":     {none, "RANK=0;WORLD_SIZE=1;MASTER_PORT=1;" + openMPI5, at(2, 3, 2, "", mpiName)},
		"RANK copied in srun": {none, srun + "RANK=5;WORLD_SIZE=6", at(5, 6, 5, "", "srun 77 3")},
		"stray spaces":        {none, torchrun + "RANK= 3 ;LOCAL_RANK=\t0;MASTER_PORT=29500\n", at(3, 4, 0, "", torchName)},
		"set by hand":         {none, "RANK=1;WORLD_SIZE=2;DFCCL_RENDEZVOUS=job", at(1, 2, 1, "", "job")},
		"arguments":           {arguments{1, 2, "job"}, "", at(1, 2, 1, "", "job")},
		"alone":               {arguments{Unset, 1, ""}, "", at(0, 1, 0, "", "")},
		"alone in a big job":  {arguments{Unset, 1, ""}, torchrun + "WORLD_SIZE=128", at(0, 1, 0, "", torchName)},
		"spawned":             {arguments{1, 2, ""}, "MASTER_PORT=1234", at(1, 2, 1, "", "torchrun 1234")},
		"spawned in srun":     {arguments{1, 2, ""}, srun, at(1, 2, 1, "", "srun 77 3")},
		"unused bad value":    {arguments{1, 2, "job"}, "RANK=x;WORLD_SIZE=y", at(1, 2, 1, "", "job")},
		"argument over env":   {arguments{Unset, Unset, "a"}, torchrun + "DFCCL_RENDEZVOUS=b", at(1, 4, 1, "", "a")},
		"directory":           {none, torchrun + "DFCCL_RENDEZVOUS=/volume", at(1, 4, 1, "/volume", torchName)},
		"bare directory":      {arguments{0, 2, "/volume"}, "", at(0, 2, 0, "/volume", "")},
		"containers":          {arguments{1, 4, "/volume"}, torchrun + "LOCAL_WORLD_SIZE=1;LOCAL_RANK=0", at(1, 4, 0, "/volume", torchName)},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := resolve(c.args, c.env)
			require.NoError(t, err)
			require.Equal(t, c.want, got)
		})
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		args      arguments
		env, want string
	}{
		"nothing":                {none, "", "pass rank, size and rendezvous"},
		"batch script":           {none, sbatch, "no launcher"},
		"salloc's shell":         {none, srun + "SLURM_STEP_ID=4294967290", "no launcher"},
		"only a rank":            {arguments{0, Unset, "job"}, "", "no launcher"},
		"no address":             {arguments{0, 2, ""}, "", "set DFCCL_RENDEZVOUS"},
		"MPICH, no socket":       {none, mpich, "set DFCCL_RENDEZVOUS"},
		"bad rank":               {none, torchrun + "RANK=one", `RANK="one"`},
		"negative rank":          {none, torchrun + "RANK=-1", `RANK="-1"`},
		"zero size":              {none, torchrun + "WORLD_SIZE=0", `WORLD_SIZE="0"`},
		"bad local rank":         {none, srun + "SLURM_LOCALID=1.5", `SLURM_LOCALID="1.5"`},
		"bad local size":         {none, torchrun + "LOCAL_WORLD_SIZE=x", `LOCAL_WORLD_SIZE="x"`},
		"rank past size":         {none, torchrun + "RANK=4", "RANK=4 is out of range for WORLD_SIZE=4"},
		"bad rank argument":      {arguments{-2, 2, "job"}, "", "rank -2 is out of range for size 2"},
		"bad size argument":      {arguments{0, 0, "job"}, "", "size 0"},
		"Hydra hosts, no socket": {none, intelMPI + "PMI_SIZE=4", "several hosts"},
		"srun hosts, no list":    {none, srun + "SLURM_STEP_NUM_NODES=2", "several hosts (SLURM_STEP_NUM_NODES=2)"},
		"copied RANK, no list":   {none, srun + "SLURM_STEP_NUM_NODES=2;RANK=5;WORLD_SIZE=6", "several hosts"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := resolve(c.args, c.env)
			require.ErrorContains(t, err, c.want)
		})
	}
}

func TestMPICHIsNamedByItsProxy(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	for _, fd := range pair {
		got, err := resolve(none, fmt.Sprint(mpich, "PMI_FD=", fd))
		require.NoError(t, err)
		require.Equal(t, at(1, 2, 1, "", fmt.Sprint("hydra ", os.Getpid())), got)
		require.NoError(t, unix.Close(fd))
	}
}
