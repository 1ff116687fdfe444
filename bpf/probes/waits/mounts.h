/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Sleeping on a file system that a server provides, over FUSE or a network. */
#pragma once

#include "objects.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct nameidata {
    struct path path;
};

#pragma clang attribute pop

/* A syscall's own variables lie within so many words of the top of the kernel stack. */
#define SEARCHED_WORDS 256
/* Two short loops are quicker to verify than one long one. */
#define WORDS_PER_SEARCH 16

/* The number of the mount point's path if a server provides it, or else 0. */
__noinline int remote_mount(u64 address)
{
    const u32 FUSE = 0x65735546, NFS = 0x6969, CIFS = 0xff534d42, SMB2 = 0xfe534d42;
    const u32 CEPH = 0xc36400, PLAN_9 = 0x1021997;
    struct vfsmount *mount = (void *)address;
    u32 type = BPF_CORE_READ(mount, mnt_sb, s_magic);

    if (type == FUSE || type == NFS || type == CIFS || type == SMB2 || type == CEPH ||
        type == PLAN_9)
        return remember_place(address, (u64)BPF_CORE_READ(mount, mnt_root));
    return 0;
}

static __always_inline enum wait on_mount(struct waits_state *state, u32 mount)
{
    return on_object(state, mount ? WAIT_MOUNT : WAIT_UNKNOWN, mount);
}

/* Opening a FIFO or a terminal waits for its other end, wherever its name lies. */
static __always_inline u32 remote_mount_being_walked(struct nameidata *walk)
{
    u16 type = BPF_CORE_READ(walk, path.dentry, d_inode, i_mode) & S_IFMT;

    return type == S_IFIFO || type == S_IFCHR ? 0
                                              : remote_mount((u64)BPF_CORE_READ(walk, path.mnt));
}

/* Is this a `struct path`? Global, so that its branches are not followed anew for each word. */
__noinline int is_path(u64 address)
{
    struct path *path = (void *)address;
    struct vfsmount *mount = BPF_CORE_READ(path, mnt);
    struct dentry *dentry = BPF_CORE_READ(path, dentry);

    if ((s64)mount >= 0 || (s64)dentry >= 0)
        return false;

    struct super_block *file_system = BPF_CORE_READ(mount, mnt_sb);
    return file_system && file_system == BPF_CORE_READ(dentry, d_sb) &&
           file_system == BPF_CORE_READ(mount, mnt_root, d_sb);
}

/* The place of the first `struct path` among some words below `top`, from 1; or 0. */
__noinline int find_path(u64 top)
{
#pragma nounroll
    for (u64 word = 1; word <= WORDS_PER_SEARCH; word++) {
        barrier_var(word);
        if (is_path(top - word * sizeof(u64)))
            return word;
    }
    return 0;
}

/*
 * Once a call such as stat or unlink has walked its path, only a variable of its own says where
 * that led. Searching for it takes some microseconds, so this is for long waits.
 */
__noinline int remote_mount_on_stack(u64 top)
{
    u64 *from = (u64 *)top - 1;
    u32 found = 0;

    for (int i = 0; i < SEARCHED_WORDS / WORDS_PER_SEARCH && !(found = find_path((u64)from)); i++)
        from -= WORDS_PER_SEARCH;
    return found ? remote_mount((u64)BPF_CORE_READ((struct path *)(from - found), mnt)) : 0;
}
