// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The adapters and the state of their ports. */
#include <linux/miscdevice.h>
#include "vhca.h"

int count;
static unsigned long long guids[MAXDEV]; /* of the nodes; a port's is one more */
module_param_array(guids, ullong, &count, 0444);
static int nosmi; /* bit i: adapter i has no QP0 */
module_param(nosmi, int, 0444);

struct vdev *devs[MAXDEV];
static struct device *parent;

static __be64 guid(struct vdev *d, int port) { return cpu_to_be64(guids[d->idx] + port); }

static int query_device(struct ib_device *ib, struct ib_device_attr *a, struct ib_udata *u)
{
	a->sys_image_guid = ib->node_guid;
	a->max_qp = a->max_cq = a->max_pd = a->max_mcast_grp = 1024;
	a->max_qp_wr = a->max_cqe = a->max_ah = 65536;
	a->max_send_sge = a->max_recv_sge = 4;
	a->max_pkeys = NPKEY;
	a->kernel_cap_flags = IBK_LOCAL_DMA_LKEY;
	return 0;
}

static int query_port(struct ib_device *ib, u32 port, struct ib_port_attr *a)
{
	struct vdev *d = V(vdev, ib);

	a->state = d->port.state; a->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	a->lid = d->port.lid; a->lmc = d->port.lmc;
	a->sm_lid = d->port.sm_lid; a->sm_sl = d->port.sm_sl;
	a->max_mtu = a->active_mtu = IB_MTU_4096;
	a->gid_tbl_len = 1; a->pkey_tbl_len = NPKEY;
	a->port_cap_flags = d->capmask;
	a->active_width = IB_WIDTH_4X; a->active_speed = IB_SPEED_QDR;
	a->max_vl_num = 1; a->subnet_timeout = 18;
	return 0;
}

static int modify_port(struct ib_device *ib, u32 port, int mask, struct ib_port_modify *m)
{
	struct vdev *d = V(vdev, ib);
	struct frame f = { .type = F_CAPMASK, .dev = d->idx };
	unsigned long fl;

	spin_lock_irqsave(&lock, fl);
	f.capmask = d->capmask = (d->capmask | m->set_port_cap_mask) & ~m->clr_port_cap_mask;
	emit(&f);
	spin_unlock_irqrestore(&lock, fl);
	return 0;
}

static int get_port_immutable(struct ib_device *ib, u32 port, struct ib_port_immutable *i)
{
	i->gid_tbl_len = 1; i->pkey_tbl_len = NPKEY;
	i->core_cap_flags = RDMA_CORE_PORT_IBA_IB;
	if (nosmi & BIT(V(vdev, ib)->idx))
		i->core_cap_flags &= ~RDMA_CORE_CAP_IB_SMI;
	i->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static int query_gid(struct ib_device *ib, u32 port, int i, union ib_gid *g)
{
	g->global.subnet_prefix = V(vdev, ib)->port.prefix;
	g->global.interface_id = guid(V(vdev, ib), 1);
	return 0;
}

static int query_pkey(struct ib_device *ib, u32 port, u16 i, u16 *p)
{
	if (i >= NPKEY)
		return -EINVAL;
	*p = V(vdev, ib)->port.pkey[i];
	return 0;
}

static const struct ib_device_ops ops = {
	.owner = THIS_MODULE, .driver_id = RDMA_DRIVER_UNKNOWN,
	.query_device = query_device, .query_port = query_port, .modify_port = modify_port,
	.get_port_immutable = get_port_immutable, .query_gid = query_gid, .query_pkey = query_pkey,
};

static void event(struct vdev *d, enum ib_event_type t)
{
	struct ib_event e = { .device = &d->ib, .event = t, .element.port_num = 1 };

	ib_dispatch_event(&e);
}

void set_port(struct vdev *d, const struct vport *p)
{
	struct vport old = d->port;

	d->port = *p;
	if (old.lid != p->lid || old.lmc != p->lmc) event(d, IB_EVENT_LID_CHANGE);
	/* Like mlx4 and mlx5, this driver raises no event for a new SM LID. */
	if (old.prefix != p->prefix) event(d, IB_EVENT_GID_CHANGE);
	if (memcmp(old.pkey, p->pkey, sizeof(old.pkey))) event(d, IB_EVENT_PKEY_CHANGE);
	if ((old.state == IB_PORT_ACTIVE) != (p->state == IB_PORT_ACTIVE))
		event(d, p->state == IB_PORT_ACTIVE ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
	if (p->rereg) event(d, IB_EVENT_CLIENT_REREGISTER);
}

static void remove_all(void)
{
	int i;

	for (i = 0; i < count && devs[i]; i++) {
		ib_unregister_device(&devs[i]->ib);
		ib_dealloc_device(&devs[i]->ib);
	}
	root_device_unregister(parent);
}

static int __init vhca_init(void)
{
	int i, err = 0;

	if (count < 1)
		return -EINVAL;
	parent = root_device_register("vhca");
	if (IS_ERR(parent))
		return PTR_ERR(parent);
	for (i = 0; i < count && !err; i++) {
		struct vdev *d = ib_alloc_device(vdev, ib);

		if (!d) {
			err = -ENOMEM;
			break;
		}
		d->idx = i; d->next_qpn = 2;
		d->capmask = nosmi & BIT(i) ? IB_PORT_SM_DISABLED : 0;
		d->port = (struct vport){ .state = IB_PORT_INIT, .prefix = cpu_to_be64(0xfe80ULL << 48), .pkey = { 0xffff } };
		d->ib.node_type = RDMA_NODE_IB_CA; d->ib.phys_port_cnt = 1; d->ib.num_comp_vectors = 1;
		d->ib.node_guid = guid(d, 0); d->ib.dev.parent = parent;
		snprintf(d->ib.node_desc, sizeof(d->ib.node_desc), "vhca %d", i);
		ib_set_device_ops(&d->ib, &ops);
		ib_set_device_ops(&d->ib, &queue_ops);
		ib_set_device_ops(&d->ib, &firmware_ops);
		err = ib_register_device(&d->ib, "vhca%d", NULL);
		if (err)
			ib_dealloc_device(&d->ib);
		else
			devs[i] = d;
	}
	if (!err)
		err = misc_register(&wire);
	if (err)
		remove_all();
	return err;
}

static void __exit vhca_exit(void) { misc_deregister(&wire); remove_all(); }
module_init(vhca_init);
module_exit(vhca_exit);
MODULE_DESCRIPTION("Test-only virtual InfiniBand HCA");
MODULE_LICENSE("Dual MIT/GPL");
