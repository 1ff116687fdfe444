// Page faults in a goroutine, inside the runtime's memmove, which makes no frame of its own.
package main

import "syscall"

type Table struct{ row []byte }

//go:noinline
func (t *Table) fill(cells []byte) {
	for at := 0; at < len(cells); at += 4096 {
		copy(cells[at:], t.row)
	}
}

func worker(done chan<- bool) {
	table := Table{row: make([]byte, 100)}
	for round := 0; round < 4; round++ {
		cells, err := syscall.Mmap(-1, 0, 64<<20, syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
		if err != nil {
			panic(err)
		}
		table.fill(cells)
		syscall.Munmap(cells)
	}
	done <- true
}

func main() {
	done := make(chan bool)
	go worker(done)
	<-done
}
