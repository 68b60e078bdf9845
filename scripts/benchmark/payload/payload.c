// The program that every contender runs. It has no libc, so that starting it
// costs little more than the kernel's exec.
//
// Its one argument is a mode's letter and numbers, the first of them its id:
// "w,7,100,5000,655". payload.go describes the modes. It reports what it does
// to the FIFO named by the macro REPORTS.

#if defined(__x86_64__)
enum { WRITE = 1, CLOSE = 3, SIGPROCMASK = 14, GETPID = 39, SOCKET = 41, CONNECT = 42, ACCEPT = 43, BIND = 49,
	LISTEN = 50, SETSOCKOPT = 54, EXIT = 60, SIGTIMEDWAIT = 128, CLOCK_GETTIME = 228, OPENAT = 257 };

__asm__(".text\n.globl _start\n_start: mov %rsp, %rdi\ncall begin\n"
	"sys: mov %rdi, %rax\nmov %rsi, %rdi\nmov %rdx, %rsi\nmov %rcx, %rdx\nmov %r8, %r10\nmov %r9, %r8\nsyscall\nret");
#elif defined(__aarch64__)
enum { WRITE = 64, CLOSE = 57, SIGPROCMASK = 135, GETPID = 172, SOCKET = 198, CONNECT = 203, ACCEPT = 202, BIND = 200,
	LISTEN = 201, SETSOCKOPT = 208, EXIT = 93, SIGTIMEDWAIT = 137, CLOCK_GETTIME = 113, OPENAT = 56 };

__asm__(".text\n.globl _start\n_start: mov x0, sp\nbl begin\n"
	"sys: mov x8, x0\nmov x0, x1\nmov x1, x2\nmov x2, x3\nmov x3, x4\nmov x4, x5\nsvc 0\nret");
#else
#error "the payload knows the system calls of amd64 and arm64 only"
#endif

long sys(long number, long a, long b, long c, long d, long e);

enum { AT_FDCWD = -100, O_WRONLY = 1, CLOCK_MONOTONIC = 1, SIG_BLOCK = 0, SIGUSR1 = 10,
	AF_UNIX = 1, AF_INET = 2, SOCK_STREAM = 1, SOCK_DGRAM = 2, SOL_SOCKET = 1, SO_REUSEADDR = 2 };
enum event { STARTED, CRASHING, WRITTEN, CHECKED };

static const long cue = 1L << (SIGUSR1 - 1);
static long id;

static long must(long result)
{
	if (result < 0)
		sys(EXIT, 111, 0, 0, 0, 0);
	return result;
}

static void put(long fd, const void *bytes, long size)
{
	for (long done = 0; done < size;)
		done += must(sys(WRITE, fd, (long)bytes + done, size - done, 0, 0));
}

static void report(enum event event)
{
	long record[5] = {event, id, sys(GETPID, 0, 0, 0, 0, 0)};
	sys(CLOCK_GETTIME, CLOCK_MONOTONIC, (long)&record[3], 0, 0, 0);
	long fd = must(sys(OPENAT, AT_FDCWD, (long)REPORTS, O_WRONLY, 0, 0));
	put(fd, record, sizeof record);
	sys(CLOSE, fd, 0, 0, 0, 0);
}

static void await_cue(void)
{
	while (sys(SIGTIMEDWAIT, (long)&cue, 0, 0, sizeof cue, 0) != SIGUSR1)
		;
}

// number reads the next ",123".
static long number(const char **text)
{
	long n = 0;
	for (++*text; **text >= '0'; ++*text)
		n = n * 10 + **text - '0';
	return n;
}

// Lines are random letters from A to P. No contender's prefix has those, so they
// can be counted in any format, and they don't compress to nothing.
static void write_lines(const char *arg)
{
	static char text[1 << 20];
	long width = number(&arg), lines = number(&arg), batch = number(&arg);
	unsigned long random = 1;
	for (long i = 1; i <= width * batch; i++) {
		random = random * 6364136223846793005 + 1;
		text[i - 1] = i % width ? 'A' + (random >> 60) : '\n';
	}
	await_cue();
	for (; lines > 0; lines -= batch)
		put(1, text, width * (lines < batch ? lines : batch));
	put(1, "the-end\n", 8);
	report(WRITTEN);
}

static void notify(char **env)
{
	static const char key[] = "NOTIFY_SOCKET=";
	static struct { short family; char path[108]; } to = {AF_UNIX};
	long size = 0;
	for (; *env && !size; env++) {
		const char *want = key, *have = *env;
		while (*want && *want == *have)
			want++, have++;
		while (!*want && *have && size < (long)sizeof to.path)
			to.path[size++] = *have++;
	}
	if (to.path[0] == '@')
		to.path[0] = 0;
	long fd = must(sys(SOCKET, AF_UNIX, SOCK_DGRAM, 0, 0, 0));
	must(sys(CONNECT, fd, (long)&to, sizeof to.family + size, 0, 0));
	put(fd, "READY=1", 7);
}

static void serve(long port)
{
	struct { short family; unsigned char port[2], host[4], zero[8]; } at = {AF_INET, {port >> 8, port}, {127, 0, 0, 1}};
	int on = 1;
	long fd = must(sys(SOCKET, AF_INET, SOCK_STREAM, 0, 0, 0));
	must(sys(SETSOCKOPT, fd, SOL_SOCKET, SO_REUSEADDR, (long)&on, sizeof on));
	must(sys(BIND, fd, (long)&at, sizeof at, 0, 0));
	must(sys(LISTEN, fd, 16, 0, 0, 0));
	for (;;) {
		sys(CLOSE, sys(ACCEPT, fd, 0, 0, 0, 0), 0, 0, 0, 0);
		report(CHECKED);
	}
}

// begin gets the stack as the kernel left it: argc, argv, a null, the environment.
void begin(char **stack)
{
	const char *arg = stack[2];
	char mode = *arg++;
	id = number(&arg);
	sys(SIGPROCMASK, SIG_BLOCK, (long)&cue, 0, sizeof cue, 0);
	report(STARTED);
	switch (mode) {
	case 'w': write_lines(arg); break;
	case 'n': notify(stack + (long)stack[0] + 2); break;
	case 'l': put(1, "ready\n", 6); break;
	case 't': serve(number(&arg)); break;
	}
	if (mode != 'x')
		await_cue();
	report(CRASHING);
	sys(EXIT, 1, 0, 0, 0, 0);
}
