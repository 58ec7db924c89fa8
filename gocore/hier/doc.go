// Package hier holds the algorithms for ranks on several hosts, as data that package proxy runs.
//
// An operation is cut into waves, which are dealt to a few independent lanes. In a wave each
// host has one agent, and the ranks take that part in turn. The wave's data is reduced or gathered
// within each host, passes between the agents, and is broadcast within each host again. The steps
// within a host are whole operations of package plan.
//
// A reduction combines the ranks of each host, and then the hosts, both in order and each in one
// place. So its bits depend only on which ranks are on which host.
//
// The package is pure and imports only plan.
package hier
