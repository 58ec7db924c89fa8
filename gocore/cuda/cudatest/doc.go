// Package cudatest lets a test play the application: it opens a chosen CUDA
// driver, such as the emulator, and makes the calls that dfccl itself never does.
// Only tests may import it. It imports nothing from the project.
package cudatest
