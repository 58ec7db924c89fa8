// Package fabric carries a node's bulk data through an NCCL network plugin, of
// versions 9 to 12. It imports wire, whose Fabric it implements, and fault.
//
// A channel has one rail for each of its receiver's devices, and a rail is one
// connection of the plugin's. Each posted buffer is cut into pieces, which take the
// rails in turn. A plugin pairs sends with receives in order, so a piece needs no
// header as long as both ends cut alike.
//
// As under NCCL, one thread of a Fabric's own opens and closes connections, while
// others move data.
package fabric
