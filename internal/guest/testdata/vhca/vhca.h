/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* vhca: virtual InfiniBand adapters with one port each, for a throw-away guest only.
 * Every MAD, and every decision of the firmware, goes to a simulator through /dev/vhca. */
#include <linux/module.h>
#include <linux/version.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_verbs.h>

#define MAXDEV 8
#define NPKEY 32

/* What /dev/vhca carries. The simulator's side is frame in adapter_test.go. */
enum { F_PACKET = 1, F_PROCESS, F_PORT, F_CAPMASK };
struct vport { u16 lid, sm_lid; u8 state, lmc, sm_sl, rereg; __be64 prefix; u16 pkey[NPKEY]; };
struct frame {
	u8 type, dev, sl, path_bits;
	u32 seq, sqp, dqp;
	u16 slid, dlid, pkey_index, result;
	union { u8 mad[256]; struct vport port; u32 capmask; };
};

struct vcqe { struct list_head l; struct ib_wc wc; };
struct vrqe { struct list_head l; u64 wr_id, addr; u32 len; };
struct vpd { struct ib_pd ib; };
struct vah { struct ib_ah ib; struct rdma_ah_attr attr; };
struct vcq { struct ib_cq ib; struct list_head q; bool armed; struct work_struct work; };
struct vqp { struct ib_qp ib; struct list_head rq; enum ib_qp_state state; };
struct vdev { struct ib_device ib; int idx; u32 capmask, next_qpn; struct vport port; struct vqp *sqp[2]; };
#define V(t, p) container_of(p, struct t, ib)

/* device.c */
extern struct vdev *devs[MAXDEV];
extern int count;
void set_port(struct vdev *d, const struct vport *p);

/* queues.c */
extern const struct ib_device_ops queue_ops;
void deliver(struct vdev *d, const struct frame *f);

/* wire.c */
extern spinlock_t lock; /* guards every queue */
extern const struct ib_device_ops firmware_ops;
extern struct miscdevice wire;
void emit(const struct frame *f);
