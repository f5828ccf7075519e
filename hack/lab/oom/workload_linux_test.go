package oom

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// workloadEnv makes the test binary a pod's process. Its value is the pod's name.
const workloadEnv = "PODRIG_OOM_WORKLOAD"

// verb is something that a workload can do with a size and a rate.
type verb string

const (
	grow         verb = "grow"     // take that much anonymous memory
	fillSockets  verb = "sockets"  // send that much to a unix socket that nobody reads
	warmFile     verb = "warm"     // write a file of that size, and make its cache active
	coldFile     verb = "cold"     // write a file of that size
	sparseFile   verb = "sparse"   // make a file of that size that takes no disk to read
	reread       verb = "reread"   // read that file from end to end, for ever
	readAtRandom verb = "random"   // map that file and read its pages at random, for ever
	makeFiles    verb = "files"    // make that many empty files
	nothing      verb = "continue" // only answer
)

func TestMain(m *testing.M) {
	if name := os.Getenv(workloadEnv); name != "" {
		serve(name)
		return
	}
	list := flag.Bool("comparisons", false, "list the subtests of TestCompare, and run nothing")
	flag.Parse()
	if *list {
		listComparisons()
		return
	}
	m.Run()
}

// serve reads orders, and answers each with a line. It ends with its input, so it
// cannot outlive the test.
func serve(name string) {
	// earlyoom knows a process by this name.
	check(os.WriteFile("/proc/self/comm", []byte(name), 0))
	var file *os.File
	for {
		var v verb
		var size, rate int
		if _, err := fmt.Scanln(&v, &size, &rate); err != nil {
			return
		}
		switch v {
		case grow:
			paced(size, rate, takeMiB)
		case fillSockets:
			paced(size, rate, newSender())
		case warmFile:
			file = newFile(size)
			// A page becomes active on its second use. Only the loss of such a page counts as a stall.
			readAll(file)
			readAll(file)
		case coldFile:
			file = newFile(size)
		case sparseFile:
			file = newFile(0)
			check(file.Truncate(int64(size)))
		case reread:
			go func() {
				for {
					readAll(file)
				}
			}()
		case readAtRandom:
			go touchAtRandom(file)
		case makeFiles:
			newFiles(size)
		}
		fmt.Println("done")
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// paced calls step once for each MiB of size. With a rate of zero it does not wait.
func paced(size, rate int, step func()) {
	start := time.Now()
	for done := 0; done < size; done += mib {
		if rate > 0 {
			time.Sleep(time.Until(start.Add(time.Duration(done) * time.Second / time.Duration(rate))))
		}
		step()
	}
}

func takeMiB() {
	_, err := syscall.Mmap(-1, 0, mib, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE)
	check(err)
}

// newSender returns a function that leaves one more MiB in a socket's buffer.
func newSender() func() {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	check(err)
	check(syscall.SetsockoptInt(pair[0], syscall.SOL_SOCKET, syscall.SO_SNDBUFFORCE, 1000*mib))
	socket := os.NewFile(uintptr(pair[0]), "socket")
	data := make([]byte, mib)
	return func() {
		_, err := socket.Write(data)
		check(err)
	}
}

// newFile returns a file with no name, which so goes with the process.
func newFile(size int) *os.File {
	file, err := os.CreateTemp(vmDisk, "")
	check(err)
	check(os.Remove(file.Name()))
	data := make([]byte, mib)
	paced(size, 0, func() {
		_, err := file.Write(data)
		check(err)
	})
	check(file.Sync())
	return file
}

// readAll sends a file to /dev/null, which spares an emulated processor the copying.
func readAll(file *os.File) {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	check(err)
	defer null.Close()
	var offset int64
	for {
		n, err := syscall.Sendfile(int(null.Fd()), int(file.Fd()), &offset, mib)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		check(err)
		if n == 0 {
			return
		}
	}
}

// touched keeps the compiler from dropping the reads.
var touched byte

func touchAtRandom(file *os.File) {
	info, err := file.Stat()
	check(err)
	data, err := syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_SHARED)
	check(err)
	check(syscall.Madvise(data, syscall.MADV_RANDOM))
	for {
		touched += data[rand.IntN(len(data))]
	}
}

func newFiles(count int) {
	dir, err := os.MkdirTemp(vmDisk, "")
	check(err)
	for i := range count {
		check(syscall.Mknod(filepath.Join(dir, strconv.Itoa(i)), syscall.S_IFREG|0o600, 0))
	}
}
