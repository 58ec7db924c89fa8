package launcher

import (
	"fmt"
	"strconv"
	"strings"

	"dfccl/gocore/roll"
)

// An environ returns "" for a variable that is unset or blank.
type environ func(string) string

// A launcher is the set of variables through which one describes a job.
type launcher struct {
	rank, size, localRank string
	localSize, hosts      string // Either shows that a job spans hosts.
	// present tells this launcher from others that set the same rank and size variables.
	present func(environ) bool
	// job is the same on all ranks, and unique among a host's running jobs; or "".
	job func(environ) string
	// brand adds what is the same on all hosts, and tells this job from others.
	brand func(environ, roll.Job) roll.Job
	// desk returns nil if the variables do not say how to meet across hosts.
	desk func(environ, roll.Job) roll.Desk
}

// launchers is ordered from the inside out, since variables are inherited and do not
// say who started whom.
var launchers = []launcher{
	torchStyle(func(env environ) bool {
		return env("TORCHELASTIC_RUN_ID") != "" || env("LOCAL_RANK") != ""
	}),
	{
		rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE",
		localRank: "OMPI_COMM_WORLD_LOCAL_RANK", localSize: "OMPI_COMM_WORLD_LOCAL_SIZE",
		present: always,
		// Open MPI 4's namespace holds only a 16-bit hash of mpirun's pid, so its random
		// transport key is added. Version 5 spells the pid out.
		job: func(env environ) string {
			return env.label("mpirun", "PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports")
		},
		brand: brandBy("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"),
		desk: func(env environ, job roll.Job) roll.Desk {
			if env("OMPI_MCA_orte_hnp_uri") != "" { // Only version 4 has it.
				return roll.AtPMIx(job, "")
			}
			return roll.AtPMIx(job, env("PMIX_SERVER_URI41"))
		},
	},
	{
		rank: "PMI_RANK", size: "PMI_SIZE", localRank: "MPI_LOCALRANKID", localSize: "MPI_LOCALNRANKS",
		// srun --mpi=pmi2 sets the PMI variables too.
		present: func(env environ) bool { return env("MPI_LOCALNRANKS") != "" },
		job:     hydraJob,
		brand:   brandBy("I_MPI_HYDRA_UUID"),
		desk:    hydraDesk,
	},
	// Cluster operators set a bare RANK for a whole container, in which mpirun may run.
	torchStyle(always),
	{
		// A batch script has SLURM_PROCID and SLURM_NTASKS, but no step's size.
		rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS",
		localRank: "SLURM_LOCALID", hosts: "SLURM_STEP_NUM_NODES",
		present: func(env environ) bool {
			// The numbers from here up are salloc's shell and other steps that run no tasks.
			const firstSpecialStep = 0xfffffff0
			step, err := strconv.ParseUint(env("SLURM_STEP_ID"), 10, 32)
			return err == nil && step < firstSpecialStep
		},
		job:   func(env environ) string { return env.label("srun", "SLURM_JOB_ID", "SLURM_STEP_ID") },
		brand: brandBy("SLURM_JOB_ID", "SLURM_STEP_ID"),
		desk:  slurmDesk,
	},
}

func always(environ) bool { return true }

func brandBy(required string, optional ...string) func(environ, roll.Job) roll.Job {
	return func(env environ, job roll.Job) roll.Job {
		job.Label += env.label("", required, optional...)
		return job
	}
}

func torchStyle(present func(environ) bool) launcher {
	return launcher{
		rank: "RANK", size: "WORLD_SIZE", localRank: "LOCAL_RANK", localSize: "LOCAL_WORLD_SIZE",
		present: present, job: torchJob, brand: torchBrand, desk: torchDesk,
	}
}

// torchJob rests on the port, which torchrun holds while the job runs: the run id is
// "none" by default. The restart count keeps a restart apart from its dying workers.
func torchJob(env environ) string {
	return env.label("torchrun",
		"MASTER_PORT", "MASTER_ADDR", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT")
}

// detect returns the launchers above this process, innermost first.
func detect(env environ) []launcher {
	var found []launcher
	for _, l := range launchers {
		if env(l.rank) != "" && env(l.size) != "" && l.present(env) {
			found = append(found, l)
		}
	}
	return found
}

// label joins the variables that are set. It returns "" without the required one.
func (env environ) label(prefix, required string, optional ...string) string {
	if env(required) == "" {
		return ""
	}
	words := []string{prefix, env(required)}
	for _, name := range optional {
		if value := env(name); value != "" {
			words = append(words, value)
		}
	}
	return strings.Join(words, " ")
}

// number returns fallback if the variable is unset, or if the launcher has none.
func (env environ) number(name string, least, fallback int) (int, error) {
	if name == "" || env(name) == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(env(name))
	if err != nil || n < least {
		return 0, fmt.Errorf("%s=%q is not a whole number of at least %d", name, env(name), least)
	}
	return n, nil
}

// is reports whether the variable holds the number want.
func (env environ) is(name string, want int) bool {
	n, err := strconv.Atoi(env(name))
	return err == nil && n == want
}

// spread returns the variables which show that the job spans hosts, or "".
func (l launcher) spread(env environ, size int) (evidence string, known bool, _ error) {
	localSize, err := env.number(l.localSize, 1, Unset)
	if err != nil {
		return "", false, err
	}
	hosts, err := env.number(l.hosts, 1, Unset)
	switch {
	case localSize != Unset && localSize < size:
		evidence = fmt.Sprintf("%s=%d but %s=%d", l.size, size, l.localSize, localSize)
	case hosts > 1:
		evidence = fmt.Sprintf("%s=%d", l.hosts, hosts)
	}
	return evidence, localSize != Unset || hosts != Unset, err
}
