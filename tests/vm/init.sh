#!/busybox sh
# A guest's first process: builds a root out of the host's files and runs the command in it.
# If a step fails, the kernel panics and QEMU exits, leaving no status behind.
set -e
. /settings # root, modules, headers and shown (pairs of host and guest paths), from guest.py

/busybox mkdir /bin /new
/busybox --install -s /bin
for module in /modules/*.ko; do insmod "$module"; done

mount -t tmpfs -o mode=755 root /new
cd /new
mkdir host proc sys dev run tmp lib lab lab/control lab/out
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t devtmpfs devtmpfs dev
mkdir dev/pts dev/shm
mount -t devpts devpts dev/pts
mount -t tmpfs tmpfs dev/shm
mount -t tmpfs tmpfs tmp
mount -t tmpfs -o mode=755 tmpfs run
mount -t cgroup2 cgroup2 sys/fs/cgroup
echo +cpu +io +memory +pids >sys/fs/cgroup/cgroup.subtree_control
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

# A larger message needs contiguous memory, and fails in the incidents that leave none.
ninep=trans=virtio,version=9p2000.L,msize=28672
mount -t 9p -o "$ninep,ro,cache=loose" host host
mount -t 9p -o "$ninep" control lab/control
mount -t 9p -o "$ninep" out lab/out

for path in "host$root"/*; do
    name=${path##*/}
    if [ -e "$name" ]; then
        continue
    elif [ -L "$path" ]; then
        cp -P "$path" "$name"
    elif [ -d "$path" ]; then
        mkdir "$name"
        mount -o bind "$path" "$name"
    fi
done
mount -t tmpfs tmpfs var/tmp
for path in "host$root"/usr/lib/*; do
    [ "${path##*/}" = modules ] || set -- "$@" "${path#"host$root"}"
done
ln -s "$@" lib # A folder of links, where Debian has one link, leaves room for our modules.

release=${modules##*/}
mkdir -p "lib/modules/$release"
for path in "host$modules"/kernel "host$modules"/modules.*; do
    ln -s "/$path" "lib/modules/$release"
done
if [ -n "$headers" ]; then
    ln -s "/host$headers/linux-headers-$release" "lib/modules/$release/build"
    ln -s "/host$headers/linux-headers-${release%-*}-common" "lib/modules/$release/source"
fi

eval "set -- $shown"
while [ $# -gt 0 ]; do
    mkdir -p ".$2"
    mount -o bind "host$1" ".$2"
    shift 2
done

for disk in sys/block/vd*; do
    [ ! -e "$disk" ] || ln -s "${disk##*/}" "dev/$(cat "$disk/serial")"
done
hostname lab
ip link set lo up

cp /busybox lab/busybox
exec switch_root /new /lab/busybox sh -c '
    cd /lab/control
    /bin/sh ./command </dev/null >stdout 2>stderr
    echo $? >status
    /lab/busybox reboot -nf'
