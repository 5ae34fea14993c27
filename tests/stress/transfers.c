/* Asynchronous I/O on a socket pair or a file in memory. Whatever cancels and timeouts do, no byte is lost or doubled.
 */
#include "stress.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MESSAGE_BYTES 64

struct transfer {
	struct heddle_io_request request;
	struct heddle_future *future;
	int status;
};

static void begin(struct actor *actor, struct transfer *transfer)
{
	struct ticket *const ticket = one_in(&actor->dice, 2) ? new_tickets(actor, 1) : NULL;

	transfer->request.status = &transfer->status;
	if (one_in(&actor->dice, 3))
		transfer->request.timeout_ns = any_size(&actor->dice, 18);
	if (!ticket) {
		EXPECT(heddle_io_submit(life.io, &transfer->request, NULL, &transfer->future), 0);
		return;
	}
	ticket->has_done = ticket->may_be_late = true;

	const struct heddle_task task = task_of(ticket);

	record(ticket,
	       EXPECT(heddle_io_submit_then(life.io, &transfer->request, life.pool, &task, &transfer->future), 0));
}

/* Returns how many bytes it moved. */
static int finish(struct transfer *transfer, bool cancel)
{
	if (!transfer->future)
		return 0;
	if (cancel)
		EXPECT(heddle_future_cancel(transfer->future, false), -EINPROGRESS, -EALREADY);
	REQUIRE(!heddle_future_wait(transfer->future, HEDDLE_FOREVER));
	REQUIRE(transfer->status == heddle_future_status(transfer->future));
	REQUIRE((transfer->status >= 0) == (heddle_future_outcome(transfer->future) == HEDDLE_SUCCEEDED));
	heddle_future_release(transfer->future);
	return EXPECT(transfer->status, -ECANCELED, -ETIMEDOUT) < 0 ? 0 : transfer->status;
}

static void through_socket(struct actor *actor, const char *message)
{
	char received[MESSAGE_BYTES];
	int ends[2];

	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));

	struct transfer in = {.request = heddle_io_recv(ends[0], received, any_size(&actor->dice, 6), 0)};
	struct transfer out = {.request = heddle_io_send(ends[1], message, MESSAGE_BYTES, 0)};

	begin(actor, &in);
	begin(actor, &out);

	const int sent = finish(&out, one_in(&actor->dice, 4));
	const int taken = finish(&in, !sent || one_in(&actor->dice, 4));
	const ssize_t left = recv(ends[0], received + taken, (size_t)(MESSAGE_BYTES - taken), MSG_DONTWAIT);

	REQUIRE(taken + (left < 0 ? 0 : left) == sent && !memcmp(received, message, (size_t)sent));
	close(ends[0]);
	close(ends[1]);
}

static void through_file(struct actor *actor, const char *message)
{
	const int fd = memfd_create("stress", MFD_CLOEXEC);
	char received[MESSAGE_BYTES];
	struct transfer out = {.request = heddle_io_write(fd, message, MESSAGE_BYTES, 0)};
	struct transfer in = {.request = heddle_io_read(fd, received, MESSAGE_BYTES, 0)};

	REQUIRE(fd >= 0);
	begin(actor, &out);

	const int written = finish(&out, one_in(&actor->dice, 4));

	REQUIRE(lseek(fd, 0, SEEK_END) == written);
	begin(actor, &in);

	const int taken = finish(&in, one_in(&actor->dice, 4));

	REQUIRE((in.status < 0 || !in.future || taken == written) && !memcmp(received, message, (size_t)taken));
	close(fd);
}

void transfer(struct actor *actor)
{
	char message[MESSAGE_BYTES];

	if (!life.io)
		return;
	for (size_t index = 0; index < sizeof(message); index++)
		message[index] = (char)draw(&actor->dice);
	(one_in(&actor->dice, 2) ? through_socket : through_file)(actor, message);
}
