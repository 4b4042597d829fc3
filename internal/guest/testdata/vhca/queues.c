// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Completion queues and queue pairs. There is no DMA: buffer addresses are kernel pointers. */
#include "vhca.h"

static void cq_push(struct ib_cq *ibcq, const struct ib_wc *wc) /* lock held */
{
	struct vcq *cq = V(vcq, ibcq);
	struct vcqe *e = kmalloc(sizeof(*e), GFP_ATOMIC);

	if (!e)
		return;
	e->wc = *wc;
	list_add_tail(&e->l, &cq->q);
	if (cq->armed) {
		cq->armed = false;
		queue_work(system_unbound_wq, &cq->work);
	}
}

static void cq_work(struct work_struct *w)
{
	struct vcq *cq = container_of(w, struct vcq, work);

	local_bh_disable();
	cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
	local_bh_enable();
}

static int pd_nop(struct ib_pd *pd, struct ib_udata *u) { return 0; }
static int mcast_nop(struct ib_qp *qp, union ib_gid *g, u16 lid) { return 0; }
static int create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *a, struct ib_udata *u)
{
	V(vah, ah)->attr = *a->ah_attr;
	V(vah, ah)->attr.grh.sgid_attr = NULL;
	return 0;
}
static int query_ah(struct ib_ah *ah, struct rdma_ah_attr *a) { *a = V(vah, ah)->attr; return 0; }
static int destroy_ah(struct ib_ah *ah, u32 flags) { return 0; }
/* The core hides a device from ib_mad unless these three exist. */
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int acc) { return ERR_PTR(-EOPNOTSUPP); }
static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 s, u64 l, u64 v, int acc, struct ib_udata *u) { return ERR_PTR(-EOPNOTSUPP); }
static int dereg_mr(struct ib_mr *mr, struct ib_udata *u) { return 0; }

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 11, 0)
static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *a, struct uverbs_attr_bundle *u)
#else
static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *a, struct ib_udata *u)
#endif
{
	cq->cqe = a->cqe;
	INIT_LIST_HEAD(&V(vcq, cq)->q);
	INIT_WORK(&V(vcq, cq)->work, cq_work);
	return 0;
}

static int destroy_cq(struct ib_cq *cq, struct ib_udata *u)
{
	struct vcqe *e, *n;

	cancel_work_sync(&V(vcq, cq)->work);
	list_for_each_entry_safe(e, n, &V(vcq, cq)->q, l)
		kfree(e);
	return 0;
}

static int poll_cq(struct ib_cq *cq, int max, struct ib_wc *wc)
{
	unsigned long fl;
	struct vcqe *e;
	int n = 0;

	spin_lock_irqsave(&lock, fl);
	while (n < max && (e = list_first_entry_or_null(&V(vcq, cq)->q, struct vcqe, l))) {
		wc[n++] = e->wc;
		list_del(&e->l);
		kfree(e);
	}
	spin_unlock_irqrestore(&lock, fl);
	return n;
}

static int req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags f)
{
	unsigned long fl;
	int missed;

	spin_lock_irqsave(&lock, fl);
	V(vcq, cq)->armed = true;
	missed = (f & IB_CQ_REPORT_MISSED_EVENTS) && !list_empty(&V(vcq, cq)->q);
	spin_unlock_irqrestore(&lock, fl);
	return missed;
}

static int create_qp(struct ib_qp *qp, struct ib_qp_init_attr *a, struct ib_udata *u)
{
	struct vdev *d = V(vdev, qp->device);
	unsigned long fl;

	if (u || (a->qp_type != IB_QPT_SMI && a->qp_type != IB_QPT_GSI && a->qp_type != IB_QPT_UD))
		return -EOPNOTSUPP;
	INIT_LIST_HEAD(&V(vqp, qp)->rq);
	spin_lock_irqsave(&lock, fl);
	qp->qp_num = a->qp_type == IB_QPT_UD ? d->next_qpn++ : a->qp_type == IB_QPT_GSI;
	if (qp->qp_num < 2)
		d->sqp[qp->qp_num] = V(vqp, qp);
	spin_unlock_irqrestore(&lock, fl);
	return 0;
}

static void drop_rq(struct ib_qp *qp, bool flush) /* lock held */
{
	struct vrqe *r, *n;

	list_for_each_entry_safe(r, n, &V(vqp, qp)->rq, l) {
		struct ib_wc wc = { .wr_id = r->wr_id, .qp = qp, .opcode = IB_WC_RECV, .status = IB_WC_WR_FLUSH_ERR };

		if (flush)
			cq_push(qp->recv_cq, &wc);
		list_del(&r->l);
		kfree(r);
	}
}

static int modify_qp(struct ib_qp *qp, struct ib_qp_attr *a, int mask, struct ib_udata *u)
{
	unsigned long fl;

	if (!(mask & IB_QP_STATE))
		return 0;
	spin_lock_irqsave(&lock, fl);
	V(vqp, qp)->state = a->qp_state;
	if (a->qp_state == IB_QPS_ERR || a->qp_state == IB_QPS_RESET)
		drop_rq(qp, a->qp_state == IB_QPS_ERR);
	spin_unlock_irqrestore(&lock, fl);
	return 0;
}

static int query_qp(struct ib_qp *qp, struct ib_qp_attr *a, int mask, struct ib_qp_init_attr *i)
{
	a->qp_state = V(vqp, qp)->state;
	return 0;
}

static int destroy_qp(struct ib_qp *qp, struct ib_udata *u)
{
	unsigned long fl;

	spin_lock_irqsave(&lock, fl);
	if (qp->qp_num < 2)
		V(vdev, qp->device)->sqp[qp->qp_num] = NULL;
	drop_rq(qp, false);
	spin_unlock_irqrestore(&lock, fl);
	return 0;
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct vdev *d = V(vdev, qp->device);
	unsigned long fl;

	spin_lock_irqsave(&lock, fl);
	for (; wr; wr = wr->next) {
		const struct rdma_ah_attr *ah = &V(vah, ud_wr(wr)->ah)->attr;
		struct ib_wc wc = { .wr_id = wr->wr_id, .qp = qp, .opcode = IB_WC_SEND };
		struct frame f = { .type = F_PACKET, .dev = d->idx, .sl = ah->sl, .path_bits = ah->ib.src_path_bits,
			.sqp = qp->qp_num, .dqp = ud_wr(wr)->remote_qpn, .slid = d->port.lid,
			.dlid = ah->ib.dlid, .pkey_index = ud_wr(wr)->pkey_index };
		u32 i, off = 0;

		for (i = 0; qp->qp_num < 2 && i < wr->num_sge; i++) {
			u32 n = min_t(u32, wr->sg_list[i].length, sizeof(f.mad) - off);

			memcpy(f.mad + off, (void *)(uintptr_t)wr->sg_list[i].addr, n);
			off += n;
		}
		if (qp->qp_num < 2) /* data on other QPs is completed and dropped */
			emit(&f);
		cq_push(qp->send_cq, &wc);
	}
	spin_unlock_irqrestore(&lock, fl);
	return 0;
}

static int post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	unsigned long fl;

	for (; wr; wr = wr->next) {
		struct vrqe *r = kmalloc(sizeof(*r), GFP_ATOMIC);

		if (!r) {
			*bad = wr;
			return -ENOMEM;
		}
		r->wr_id = wr->wr_id; r->addr = wr->sg_list[0].addr; r->len = wr->sg_list[0].length;
		spin_lock_irqsave(&lock, fl);
		list_add_tail(&r->l, &V(vqp, qp)->rq);
		spin_unlock_irqrestore(&lock, fl);
	}
	return 0;
}

void deliver(struct vdev *d, const struct frame *f) /* lock held */
{
	struct vqp *qp = f->dqp < 2 ? d->sqp[f->dqp] : NULL;
	struct vrqe *r = qp ? list_first_entry_or_null(&qp->rq, struct vrqe, l) : NULL;
	struct ib_wc wc = { .opcode = IB_WC_RECV, .byte_len = sizeof(struct ib_grh) + sizeof(f->mad), .src_qp = f->sqp,
		.slid = f->slid, .sl = f->sl, .dlid_path_bits = f->path_bits, .pkey_index = f->pkey_index, .port_num = 1 };

	if (!r || r->len < wc.byte_len)
		return;
	memcpy((void *)(uintptr_t)r->addr + sizeof(struct ib_grh), f->mad, sizeof(f->mad));
	wc.wr_id = r->wr_id; wc.qp = &qp->ib;
	cq_push(qp->ib.recv_cq, &wc);
	list_del(&r->l);
	kfree(r);
}

const struct ib_device_ops queue_ops = {
	.alloc_pd = pd_nop, .dealloc_pd = pd_nop, .attach_mcast = mcast_nop, .detach_mcast = mcast_nop,
	.create_ah = create_ah, .query_ah = query_ah, .destroy_ah = destroy_ah,
	.get_dma_mr = get_dma_mr, .reg_user_mr = reg_user_mr, .dereg_mr = dereg_mr,
	.create_cq = create_cq, .destroy_cq = destroy_cq, .poll_cq = poll_cq, .req_notify_cq = req_notify_cq,
	.create_qp = create_qp, .modify_qp = modify_qp, .query_qp = query_qp, .destroy_qp = destroy_qp,
	.post_send = post_send, .post_recv = post_recv,
	INIT_RDMA_OBJ_SIZE(ib_pd, vpd, ib), INIT_RDMA_OBJ_SIZE(ib_ah, vah, ib),
	INIT_RDMA_OBJ_SIZE(ib_cq, vcq, ib), INIT_RDMA_OBJ_SIZE(ib_qp, vqp, ib),
};
