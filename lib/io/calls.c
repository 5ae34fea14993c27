/* See calls.h. */
#include "io/calls.h"

#include "os/cancellation.h"
#include "os/process.h"
#include "sync/backoff.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define RESULT_OF(call) result_of(TEMP_FAILURE_RETRY(call))

static int result_of(long returned)
{
	return returned < 0 ? -errno : (int)returned;
}

/* The kernel answers a transfer of no parts before it reaches the file. lseek() could wait for the position's lock. */
bool heddle__can_seek(const struct heddle_io_request *request)
{
	DEFER_CANCELLATION;
	const struct iovec none = {0};

	return result_of(request->kind == HEDDLE_IO_READ ? preadv(request->fd, &none, 0, 0)
							 : pwritev(request->fd, &none, 0, 0)) != -ESPIPE;
}

unsigned heddle__file_type(int fd)
{
	struct statx status;

	return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) ? 0 : status.stx_mode & S_IFMT;
}

int heddle__call_blocking(const struct heddle_io_request *request)
{
	const int fd = request->fd;
	const bool reads = request->kind == HEDDLE_IO_READ;

	if (request->kind == HEDDLE_IO_FSYNC)
		return RESULT_OF(request->flags ? fdatasync(fd) : fsync(fd));
	if (request->offset == HEDDLE_IO_CURRENT)
		return RESULT_OF(reads ? read(fd, request->buffer, request->length)
				       : write(fd, request->buffer, request->length));
	return RESULT_OF(reads ? pread64(fd, request->buffer, request->length, request->offset)
			       : pwrite64(fd, request->buffer, request->length, request->offset));
}

/* Returns the flags that the descriptor had. */
static int make_non_blocking(int fd)
{
	const int flags = fcntl(fd, F_GETFL);

	return flags < 0 || (!(flags & O_NONBLOCK) && fcntl(fd, F_SETFL, flags | O_NONBLOCK)) ? -errno : flags;
}

/* For calls that have no flag of their own against waiting. */
static int call_non_blocking(int (*call)(const struct heddle_io_request *), const struct heddle_io_request *request)
{
	const int flags = make_non_blocking(request->fd);

	if (flags < 0)
		return flags;

	const int result = call(request);

	if (!(flags & O_NONBLOCK))
		fcntl(request->fd, F_SETFL, flags);
	return result;
}

/*
 * One thread in the process does this at a time: another could take the borrowed O_NONBLOCK for the descriptor's own,
 * and block once it is cleared. The lock holds its owner's fork generation plus 1, so a child finds it free.
 */
static int transfer_non_blocking(const struct heddle_io_request *request)
{
	static atomic_uint lock;
	const unsigned held = current_generation() + 1U;

	/* Pairs with the release below. */
	for (unsigned round = 0; atomic_exchange_explicit(&lock, held, acquire) == held; round++)
		backoff_wait(round);

	const int result = call_non_blocking(heddle__call_blocking, request);

	atomic_store_explicit(&lock, 0, release);
	return result;
}

static int transfer(const struct heddle_io_request *request)
{
	/* pwritev2() does nothing with no bytes, where write(2) sends an empty datagram. */
	if (request->kind == HEDDLE_IO_WRITE && !request->length) {
		const int sent = RESULT_OF(send(request->fd, "", 0, MSG_DONTWAIT | MSG_NOSIGNAL));

		if (sent != -ENOTSOCK)
			return sent;
	}

	const struct iovec part = {request->buffer, request->length};
	const int result = RESULT_OF(request->kind == HEDDLE_IO_READ ? preadv2(request->fd, &part, 1, -1, RWF_NOWAIT)
								     : pwritev2(request->fd, &part, 1, -1, RWF_NOWAIT));

	/* Terminals and named pipes refuse the flag, and so do all pipes on older kernels. */
	return result == -EOPNOTSUPP ? transfer_non_blocking(request) : result;
}

/* Once the socket is writable, calling again gives the verdict. */
static int try_connect(const struct heddle_io_request *request)
{
	return RESULT_OF(connect(request->fd, (const struct sockaddr *)request->buffer, (socklen_t)request->length));
}

/* The listener stays non-blocking: processes share listeners, and one that restored the flag would block another. */
static int try_accept(const struct heddle_io_request *request)
{
	socklen_t length = (socklen_t)request->length;
	const int flags = make_non_blocking(request->fd);

	if (flags < 0)
		return flags;

	const int result = RESULT_OF(accept4(request->fd, (struct sockaddr *)request->buffer, &length, request->flags));

	/* It is no listener after all. */
	if (result == -ENOTSOCK || result == -EINVAL || result == -EOPNOTSUPP)
		fcntl(request->fd, F_SETFL, flags);
	return result;
}

static int try_poll(const struct heddle_io_request *request)
{
	struct pollfd polled = {.fd = request->fd, .events = (short)request->flags};
	const int ready = RESULT_OF(poll(&polled, 1, 0));

	if (ready <= 0)
		return ready ? ready : -EAGAIN;
	return polled.revents & POLLNVAL ? -EBADF : polled.revents;
}

int heddle__call_at_once(const struct heddle_io_request *request)
{
	switch (request->kind) {
	case HEDDLE_IO_RECV:
		return RESULT_OF(recv(request->fd, request->buffer, request->length, request->flags | MSG_DONTWAIT));
	case HEDDLE_IO_SEND:
		return RESULT_OF(send(request->fd, request->buffer, request->length, request->flags | MSG_DONTWAIT));
	case HEDDLE_IO_ACCEPT:
		return try_accept(request);
	case HEDDLE_IO_CONNECT:
		return call_non_blocking(try_connect, request);
	case HEDDLE_IO_POLL:
		return try_poll(request);
	default:
		return transfer(request);
	}
}
