/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel's sockets, and what probes read from them. */
#pragma once

#include "files.h"
#include <bpf/bpf_endian.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct netns_ipv4 {
    u8 sysctl_tcp_sack;
};

struct net {
    struct ns_common ns;
    struct netns_ipv4 ipv4;
};

typedef struct {
    struct net *net;
} possible_net_t;

struct in6_addr {
    u32 words[4];
};

struct sock_common {
    u32 skc_daddr, skc_rcv_saddr, skc_hash;
    u16 skc_dport, skc_num, skc_family;
    u8 skc_state;
    possible_net_t skc_net;
    struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};

typedef struct {
    int owned;
} socket_lock_t;

struct list_head {
    struct list_head *next;
};

struct wait_queue_head {
    struct list_head head;
};

struct socket_wq {
    struct wait_queue_head wait;
};

struct sk_buff_head {
    u32 qlen;
};

struct sock {
    struct sock_common __sk_common;
    socket_lock_t sk_lock;
    atomic_t sk_drops;
    struct sk_buff_head sk_receive_queue;
    u8 sk_userlocks : 4;
    u8 sk_shutdown;
    u16 sk_type, sk_protocol;
    u32 sk_ack_backlog, sk_max_ack_backlog;
    struct socket *sk_socket;
    struct socket_wq *sk_wq;
    struct pid *sk_peer_pid;
};

struct sockaddr_un {
    unsigned short sun_family;
};

struct unix_address {
    int len;
    struct sockaddr_un name[0];
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

struct mptcp_sock {
    struct sock *first;
};

struct inet_sock {
    u16 inet_sport;
};

struct tcp_congestion_ops {
    char name[16];
};

struct request_sock {
    struct sock *sk;
};

struct request_sock_queue {
    struct request_sock *rskq_accept_head;
};

struct inet_connection_sock {
    struct request_sock_queue icsk_accept_queue;
    struct tcp_congestion_ops *icsk_ca_ops;
    u8 icsk_ca_state : 5;
    u8 icsk_retransmits;
    struct {
        u32 lrcvtime;
    } icsk_ack;
};

struct tcp_options_received {
    u16 sack_ok : 3;
};

struct minmax_sample {
    u32 v;
};

struct minmax {
    struct minmax_sample s[3];
};

struct tcp_sock {
    u32 snd_una, snd_nxt, srtt_us, data_segs_out, total_retrans, dsack_dups;
    u32 write_seq, rcv_nxt, copied_seq, snd_wl1, lsndtime, rcv_tstamp, rcv_ooopack, data_segs_in;
    u64 bytes_sent, bytes_received, bytes_retrans, delivered_mstamp, first_tx_mstamp, tcp_mstamp;
    u32 chrono_start, chrono_stat[3];
    u32 snd_sml, snd_wnd, mss_cache;
    u16 advmss;
    u8 chrono_type : 2;
    u8 nonagle : 4;
    struct minmax rtt_min;
    struct tcp_options_received rx_opt;
};

struct sk_buff {
    struct sock *sk;
    char cb[48];
    unsigned int len, truesize;
};

struct tcp_skb_cb {
    u32 seq, end_seq;
    u16 tcp_gso_segs;
};

struct trace_event_raw_tcp_retransmit_skb {
    int err;
};

struct socket {
    struct file *file;
    struct sock *sk;
};

#pragma clang attribute pop

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define IPPROTO_TCP 6
#define IPPROTO_MPTCP 262
#define UNIX_PATH_BYTES 108

enum {
    TCP_ESTABLISHED = 1,
    TCP_SYN_SENT = 2,
    TCP_FIN_WAIT1 = 4,
    TCP_CLOSE = 7,
    TCP_CLOSE_WAIT = 8,
    TCP_LAST_ACK = 9,
    TCP_LISTEN = 10,
};

enum {
    TCP_CA_RECOVERY = 3,
    TCP_CA_LOSS = 4,
};

/* Each of these structs begins with the one before: sock, inet_sock, and so on to tcp_sock. */
#define TCP(sk, field) BPF_CORE_READ((struct tcp_sock *)(sk), field)
#define ICSK(sk, ...) BPF_CORE_READ((struct inet_connection_sock *)(sk), __VA_ARGS__)

/* IPv4 addresses are mapped into IPv6. Ports are in the host's byte order. */
struct endpoints {
    u32 netns;
    u32 local[4], remote[4];
    u16 local_port, remote_port;
};

static __always_inline bool is_tcp(struct sock *sk)
{
    return BPF_CORE_READ(sk, sk_protocol) == IPPROTO_TCP &&
           BPF_CORE_READ(sk, sk_type) == SOCK_STREAM;
}

static __always_inline u8 state_of(struct sock *sk)
{
    return BPF_CORE_READ(sk, __sk_common.skc_state);
}

/* NULL if the file is anything else. Only a socket's private data points back at its file. */
static __always_inline struct sock *socket_of(struct file *file)
{
    struct socket *socket = BPF_CORE_READ(file, private_data);
    if (!socket || BPF_CORE_READ(socket, file) != file)
        return NULL;

    struct sock *sk = BPF_CORE_READ(socket, sk);
    /* Multipath TCP does its work in plain TCP sockets, and has just one unless both ends agree. */
    if (bpf_core_type_exists(struct mptcp_sock) && BPF_CORE_READ(sk, sk_protocol) == IPPROTO_MPTCP)
        return BPF_CORE_READ((struct mptcp_sock *)sk, first);
    return sk;
}

static __always_inline struct sock *tcp_socket_of(struct file *file)
{
    struct sock *sk = socket_of(file);

    return sk && is_tcp(sk) ? sk : NULL;
}

/* Is the current task working on this socket, and not just interrupted by its packet or timer? */
static __always_inline bool in_socket_call(struct sock *sk)
{
    return BPF_CORE_READ(sk, sk_lock.owned);
}

/* Also for a request, which is all that a connection has until its handshake is over. */
static __always_inline void read_addresses(struct sock_common *common, struct endpoints *ends)
{
    ends->netns = BPF_CORE_READ(common, skc_net.net, ns.inum);
    if (bpf_core_field_exists(common->skc_v6_daddr) &&
        BPF_CORE_READ(common, skc_family) == AF_INET6) {
        bpf_core_read(ends->local, sizeof(ends->local), &common->skc_v6_rcv_saddr);
        bpf_core_read(ends->remote, sizeof(ends->remote), &common->skc_v6_daddr);
    } else {
        ends->local[2] = ends->remote[2] = bpf_htonl(0xffff);
        ends->local[3] = BPF_CORE_READ(common, skc_rcv_saddr);
        ends->remote[3] = BPF_CORE_READ(common, skc_daddr);
    }
    ends->remote_port = bpf_ntohs(BPF_CORE_READ(common, skc_dport));
}

static __always_inline void read_endpoints(struct sock *sk, struct endpoints *ends)
{
    read_addresses((struct sock_common *)sk, ends);
    /* skc_num is cleared before the last state change is announced. */
    ends->local_port = bpf_ntohs(BPF_CORE_READ((struct inet_sock *)sk, inet_sport));
}

static __always_inline struct unix_address *name_of_peer(struct sock *sk)
{
    struct unix_sock *peer = (void *)BPF_CORE_READ((struct unix_sock *)sk, peer);

    return BPF_CORE_READ(peer, addr);
}

/* An accepted socket has its listener's name, and its client has none. */
static __always_inline bool is_accepted_unix(struct sock *sk)
{
    return bpf_core_type_exists(struct unix_sock) && BPF_CORE_READ((struct unix_sock *)sk, addr) &&
           !name_of_peer(sk);
}

/* Returns its length. */
static __always_inline u16 read_unix_name(struct unix_address *name, u8 path[UNIX_PATH_BYTES])
{
    const int FAMILY_BYTES = 2;
    u64 bytes = BPF_CORE_READ(name, len) - FAMILY_BYTES;

    barrier_var(bytes);
    if (bytes > UNIX_PATH_BYTES)
        return 0;
    bpf_probe_read_kernel(path, bytes,
                          (void *)name + bpf_core_field_offset(name->name) + FAMILY_BYTES);
    return bytes;
}

/* The peer's FIN takes a sequence number too. */
static __always_inline bool has_unread_data(struct sock *sk)
{
    u8 state = state_of(sk);

    return (state == TCP_ESTABLISHED || state == TCP_CLOSE_WAIT) &&
           (s32)(TCP(sk, rcv_nxt) - TCP(sk, copied_seq)) > (state == TCP_CLOSE_WAIT);
}

static __always_inline u64 rtt_ns(struct sock *sk)
{
    return TCP(sk, srtt_us) * 1000ULL / 8;
}

static __always_inline bool agreed_on_sack(struct sock *sk)
{
    return BPF_CORE_READ_BITFIELD_PROBED((struct tcp_sock *)sk, rx_opt.sack_ok);
}

static __always_inline bool namespace_allows_sack(struct sock *sk)
{
    struct net *net = BPF_CORE_READ(sk, __sk_common.skc_net.net);

    /* This macro also copes with a field whose size varies: it was an int before 5.13. */
    return BPF_CORE_READ_BITFIELD_PROBED(net, ipv4.sysctl_tcp_sack);
}

/* For how long the socket has had data to deliver, as in tcpi_busy_time. */
static __always_inline u32 busy_jiffies(struct sock *sk)
{
    struct tcp_sock *tp = (struct tcp_sock *)sk;
    u32 spans[3] = {};

    bpf_core_read(spans, sizeof(spans), &tp->chrono_stat);
    if (BPF_CORE_READ_BITFIELD_PROBED(tp, chrono_type))
        spans[0] += bpf_jiffies64() - TCP(sk, chrono_start);
    return spans[0] + spans[1] + spans[2];
}

static __always_inline u32 segments_in(struct sk_buff *skb)
{
    struct tcp_skb_cb *control = (void *)skb + bpf_core_field_offset(struct sk_buff, cb);

    return BPF_CORE_READ(control, tcp_gso_segs);
}
