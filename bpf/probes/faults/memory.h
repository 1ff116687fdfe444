/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Looking at the current task's memory: the mapping behind an address, its file, and its pages. */
#pragma once

#include "shared.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct inode {
    unsigned long i_ino;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_flags;
    struct anon_vma *anon_vma;
    struct file *vm_file;
};

/* Before 6.1's "mm: remove vmacache". */
struct vmacache {
    struct vm_area_struct *vmas[4];
};

struct task_struct___with_vmacache {
    struct vmacache vmacache;
};

/* Before and after 6.2's "mm: convert mm's rss stats into percpu_counter". */
struct mm_rss_stat {
    atomic64_t count[4];
};

struct mm_struct___atomic_rss {
    struct mm_rss_stat rss_stat;
};

struct percpu_counter {
    s64 count;
};

struct mm_struct___percpu_rss {
    struct percpu_counter rss_stat[4];
};

#pragma clang attribute pop

#define VM_WRITE 0x2
#define VM_SHARED 0x8
#define VM_GROWSDOWN 0x100
#define VM_HUGETLB 0x400000
#define MM_ANONPAGES 1

/* The process's anonymous pages. Small pages reach this counter in batches, huge ones at once. */
static __always_inline s64 anon_pages(struct task_struct *task)
{
    void *mm = LOAD(task, mm);

    /* Not LOAD: 6.1's verifier cannot follow a plain load into an array of a typedef's structs. */
    if (bpf_core_type_exists(struct mm_rss_stat))
        return BPF_CORE_READ((struct mm_struct___atomic_rss *)mm,
                             rss_stat.count[MM_ANONPAGES].counter);
    return LOAD((struct mm_struct___percpu_rss *)mm, rss_stat[MM_ANONPAGES].count);
}

/* A read from BPF never faults a page in, so it succeeds only if the page is mapped already. */
static __always_inline bool page_is_mapped(u64 address)
{
    char byte;

    return bpf_probe_read_user(&byte, 1, (void *)address) == 0;
}

/* Is there anything but zeros in the cache line at `address`? The bytes go no further. */
static __always_inline bool holds_data(u64 address)
{
    u64 line[8];

    bpf_probe_read_user(line, sizeof(line), (void *)(address & ~63ULL));
    return line[0] | line[1] | line[2] | line[3] | line[4] | line[5] | line[6] | line[7];
}

static __always_inline bool covers(const struct mapping *mapping, u64 address)
{
    return mapping->start <= address && address < mapping->end;
}

static long copy_mapping(struct task_struct *task, struct vm_area_struct *vma, void *to)
{
    *(struct mapping *)to = (struct mapping){
        .start = BPF_CORE_READ(vma, vm_start),
        .end = BPF_CORE_READ(vma, vm_end),
        .file = BPF_CORE_READ(vma, vm_file),
        .flags = BPF_CORE_READ(vma, vm_flags),
        .written = BPF_CORE_READ(vma, anon_vma) != NULL,
    };
    return 0;
}

/*
 * Fills `found` with the mapping that just faulted at `address`, where it can without waiting.
 * `from_vmacache` must be a constant: 5.10 refuses bpf_find_vma's callback even in dead code.
 */
static __always_inline bool find_mapping(u64 address, bool from_vmacache, struct mapping *found)
{
    if (!from_vmacache)
        return bpf_find_vma(bpf_get_current_task_btf(), address, copy_mapping, found, 0) == 0;

    struct task_struct___with_vmacache *task = (void *)current_task();
    struct vm_area_struct *vmas[4];

    bpf_core_read(vmas, sizeof(vmas), &task->vmacache.vmas);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (!vmas[i])
            continue;
        copy_mapping(NULL, vmas[i], found);
        if (covers(found, address))
            return true;
    }
    return false;
}

enum path_limits {
    PATH_STEPS = 12,
    PATH_NAME_BYTES = 96,
};

FOR_PYTHON(enum, path_limits);

/* A path from its last name towards the root. Crossing a mount point leaves a step empty. */
struct path_names {
    char steps[PATH_STEPS][PATH_NAME_BYTES];
    u64 reached_root;
};

MAP(file_paths, LRU_HASH, u32, struct path_names, 512);

static const struct path_names blank_path;

/* A number for the file, under which file_paths has its path: mappings may not outlive a fault. */
__noinline int remember_path(u64 file_address)
{
    struct file *file = (void *)file_address;
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    u32 id = ((u64)inode + BPF_CORE_READ(inode, i_ino)) * 0x9e3779b97f4a7c15 >> 32;

    if (bpf_map_lookup_elem(&file_paths, &id))
        return id;
    bpf_map_update_elem(&file_paths, &id, &blank_path, BPF_NOEXIST);
    struct path_names *path = bpf_map_lookup_elem(&file_paths, &id);
    if (!path)
        return id;

    struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    struct mount *mount =
        (void *)BPF_CORE_READ(file, f_path.mnt) - bpf_core_field_offset(struct mount, mnt);
    for (int step = 0; step < PATH_STEPS && !path->reached_root; step++) {
        if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
            struct mount *outer = BPF_CORE_READ(mount, mnt_parent);
            path->reached_root = outer == mount;
            dentry = BPF_CORE_READ(mount, mnt_mountpoint);
            mount = outer;
        } else {
            struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
            bpf_probe_read_kernel_str(path->steps[step], PATH_NAME_BYTES,
                                      BPF_CORE_READ(dentry, d_name.name));
            path->reached_root = parent == dentry;
            dentry = parent;
        }
    }
    return id;
}
