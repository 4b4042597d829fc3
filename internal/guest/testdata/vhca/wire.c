// SPDX-License-Identifier: GPL-2.0 OR MIT
/* /dev/vhca: frames to and from the simulator. */
#include <linux/miscdevice.h>
#include <linux/poll.h>
#include "vhca.h"

struct qframe { struct list_head l; struct frame f; };
struct upcall { struct list_head l; struct completion done; struct frame f; };

DEFINE_SPINLOCK(lock);
static LIST_HEAD(outq);
static LIST_HEAD(upcalls);
static DECLARE_WAIT_QUEUE_HEAD(outwait);
static u32 seq;
static bool attached;

void emit(const struct frame *f) /* lock held */
{
	struct qframe *q = attached ? kmalloc(sizeof(*q), GFP_ATOMIC) : NULL;

	if (!q)
		return;
	q->f = *f;
	list_add_tail(&q->l, &outq);
	wake_up_interruptible(&outwait);
}

/* The simulator plays the adapter's firmware for SMPs and performance MADs. */
static int process_mad(struct ib_device *ib, int flags, u32 port, const struct ib_wc *wc, const struct ib_grh *grh,
		       const struct ib_mad *in, struct ib_mad *out, size_t *size, u16 *pkey_index)
{
	struct upcall u = { .f = { .type = F_PROCESS, .dev = V(vdev, ib)->idx, .slid = wc ? wc->slid : 0xffff } };
	u8 c = in->mad_hdr.mgmt_class;

	if (c != IB_MGMT_CLASS_SUBN_LID_ROUTED && c != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE && c != IB_MGMT_CLASS_PERF_MGMT)
		return IB_MAD_RESULT_SUCCESS;
	if (in->mad_hdr.method & IB_MGMT_METHOD_RESP)
		return IB_MAD_RESULT_SUCCESS;
	memcpy(u.f.mad, in, sizeof(u.f.mad));
	init_completion(&u.done);
	spin_lock_irq(&lock);
	if (!attached) {
		spin_unlock_irq(&lock);
		return IB_MAD_RESULT_FAILURE;
	}
	u.f.seq = ++seq;
	list_add_tail(&u.l, &upcalls);
	emit(&u.f);
	spin_unlock_irq(&lock);
	wait_for_completion_timeout(&u.done, 5 * HZ);
	spin_lock_irq(&lock);
	list_del(&u.l);
	spin_unlock_irq(&lock);
	memcpy(out, u.f.mad, sizeof(u.f.mad));
	return u.f.result; /* 0, a failure, if nobody answered */
}

const struct ib_device_ops firmware_ops = { .process_mad = process_mad };

static ssize_t c_write(struct file *file, const char __user *buf, size_t n, loff_t *pos)
{
	struct upcall *u;
	struct frame f;

	if (n != sizeof(f) || copy_from_user(&f, buf, n) || f.dev >= count)
		return -EINVAL;
	if (f.type == F_PORT) {
		set_port(devs[f.dev], &f.port);
		return n;
	}
	spin_lock_irq(&lock);
	if (f.type == F_PACKET)
		deliver(devs[f.dev], &f);
	else if (f.type == F_PROCESS)
		list_for_each_entry(u, &upcalls, l)
			if (u->f.seq == f.seq) {
				u->f = f;
				complete(&u->done);
			}
	spin_unlock_irq(&lock);
	return n;
}

static ssize_t c_read(struct file *file, char __user *buf, size_t n, loff_t *pos) /* never blocks: poll first */
{
	struct qframe *q;
	ssize_t ret;

	if (n < sizeof(q->f))
		return -EINVAL;
	spin_lock_irq(&lock);
	q = list_first_entry_or_null(&outq, struct qframe, l);
	if (q)
		list_del(&q->l);
	spin_unlock_irq(&lock);
	if (!q)
		return -EAGAIN;
	ret = copy_to_user(buf, &q->f, sizeof(q->f)) ? -EFAULT : sizeof(q->f);
	kfree(q);
	return ret;
}

static __poll_t c_poll(struct file *file, poll_table *w)
{
	poll_wait(file, &outwait, w);
	return EPOLLOUT | (list_empty(&outq) ? 0 : EPOLLIN);
}

static int c_open(struct inode *i, struct file *file) { return xchg(&attached, true) ? -EBUSY : stream_open(i, file); }

static int c_release(struct inode *i, struct file *file)
{
	struct qframe *q, *n;

	spin_lock_irq(&lock);
	attached = false;
	list_for_each_entry_safe(q, n, &outq, l)
		kfree(q);
	INIT_LIST_HEAD(&outq);
	spin_unlock_irq(&lock);
	return 0;
}

static const struct file_operations fops = { .owner = THIS_MODULE, .open = c_open, .release = c_release, .read = c_read, .write = c_write, .poll = c_poll };
struct miscdevice wire = { .minor = MISC_DYNAMIC_MINOR, .name = "vhca", .fops = &fops };
