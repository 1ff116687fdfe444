#!/bin/sh
# Builds the binaries in this folder and records their samples anew. Needs x86-64, gcc and gdb.
set -eu
cd "$(dirname "$0")"

build() {
    output=$1
    shift
    gcc -O1 -fomit-frame-pointer -fno-stack-protector -fcf-protection=none -fno-ident \
        -ffreestanding -fno-toplevel-reorder -nostdlib "-ffile-prefix-map=$PWD=." \
        -Wl,--build-id,-z,noseparate-code,-z,norelro "$@" -o "$output" program.c
    chmod -x "$output"
}

# record BINARY ARGUMENT NAME
record() {
    chmod +x "$1"
    gdb -batch -nx -ex "python output = '$3.sample'" -x record.py --args "./$1" "$2" >/dev/null
    chmod -x "$1"
}

build program -static-pie
for shape in calls f signal jit; do
    record program $shape $shape
done

objcopy --only-keep-debug program program.debug
objcopy --strip-all --add-gnu-debuglink=program.debug program stripped
chmod -x program.debug stripped
