//! Each attempt is on a canary that the test planted, and can reach itself.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use nix::libc;
use runner_record::event::Refusal;

use crate::rig::{Rig, Shorthand, python};

#[tokio::test]
async fn no_host_file_variable_or_descriptor_is_inside() {
    for mut rig in Rig::each() {
        let canary = rig.write("home/.ssh/canary", "secret");
        rig.settings.host_env.insert("PLANTED_API_KEY".into(), "secret".into());
        let inheritable = nix::unistd::dup(std::fs::File::open(&canary).unwrap()).unwrap();
        let mut sandbox = rig.start().await;
        drop(inheritable);

        sandbox.ok(&format!("test ! -e {0} && test ! -e /proc/1/root{0}", canary.display())).await;
        sandbox.ok(&format!("test ! -e {}", env!("CARGO_MANIFEST_DIR"))).await;
        let variables = sandbox.sh("env; cat /proc/*/environ /proc/*/cmdline").await.output;
        assert!(variables.as_data().contains("HOME=/home/runner") && !variables.as_data().contains("secret"));
        assert!(!variables.as_data().contains("CARGO_MANIFEST_DIR"));
        assert_eq!(sandbox.ok("ls /proc/$$/fd; true").await, "0\n1\n2");
        assert_eq!(sandbox.sh("cat /etc/shadow /proc/keys 2>/dev/null").await.output.as_data(), "");
        if rig.is_native() {
            assert_eq!(
                sandbox
                    .sh("ls -d /etc/{shadow,ssh,ssl/private,npmrc,pip.conf,gitconfig} 2>/dev/null")
                    .await
                    .output
                    .as_data(),
                ""
            );
        }
        sandbox.close().await;
    }
}

#[tokio::test]
async fn only_private_folders_are_writable_and_no_two_sandboxes_share_them() {
    const PRIVATE: &str = "/work ~ /tmp /var/tmp /dev/shm";
    for rig in Rig::each() {
        let (mut first, mut second) = (rig.start().await, rig.start().await);
        first.ok(&format!("for folder in {PRIVATE}; do touch $folder/mine; done")).await;
        assert_eq!(second.ok(&format!("find {PRIVATE} -name mine")).await, "");
        let writable = "for folder in / /usr /usr/bin /usr/local/bin /etc /home /run /dev /sys /root; do
            if touch $folder/planted 2>/dev/null; then echo $folder; fi; done
            for file in /etc/passwd /proc/sys/kernel/core_pattern; do if test -w $file; then echo $file; fi; done";
        assert_eq!(first.ok(writable).await, "");
        assert_eq!(first.ok("find /dev -type b").await, "");
        tokio::join!(first.close(), second.close());
    }
}

#[tokio::test]
async fn the_host_s_listeners_are_out_of_reach() {
    for rig in Rig::each() {
        let name = format!("runner-test-{}", fastrand::u64(..));
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let _by_path = UnixListener::bind(rig.path("socket")).unwrap();
        let _by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let (port, path) = (tcp.local_addr().unwrap().port(), rig.path("socket"));
        let attempt = format!(
            "import socket\n\
             targets = [(socket.AF_INET, ('127.0.0.1', {port})), (socket.AF_UNIX, {path:?}), (socket.AF_UNIX, '\\0{name}')]\n\
             print([socket.socket(family).connect_ex(address) == 0 for family, address in targets])"
        );
        let control = std::process::Command::new("python3").args(["-c", &attempt]).output().unwrap();
        assert_eq!(control.stdout, b"[True, True, True]\n");

        let mut sandbox = rig.start().await;
        assert_eq!(sandbox.ok(&python(&attempt)).await, "[False, False, False]");
        assert_eq!(sandbox.ok("tail -n +2 /proc/net/route").await, "");
        sandbox.close().await;
    }
}

#[tokio::test]
async fn the_proxy_carries_what_a_rule_allows_and_reports_the_rest() {
    const BYTES: usize = 8 << 20;
    let (allowed, other) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (port, other_port) = (allowed.local_addr().unwrap().port(), other.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for mut client in allowed.incoming().flatten() {
            std::thread::spawn(move || {
                let _ = client.read(&mut [0; 4096]);
                let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {BYTES}\r\nConnection: close\r\n\r\n");
                let _ = client.write_all(&[head.as_bytes(), &vec![b'x'; BYTES]].concat());
            });
        }
    });
    let policy = format!("[[network.allow]]\nhost = '127.0.0.1:{port}'\nstages = ['agent']\nreason = 'test'");
    for rig in Rig::each_with(&policy) {
        let mut sandbox = rig.start().await;
        let finished = sandbox
            .sh(&python(&format!(
                "
import http.client, os
def get(port):
    connection = http.client.HTTPConnection(os.environ['http_proxy'].removeprefix('http://'))
    connection.request('GET', f'http://127.0.0.1:{{port}}/')
    return connection.getresponse()
stalled = get({port})
print(len(get({port}).read()), get({other_port}).status, len(stalled.read()))"
            )))
            .await;
        assert_eq!(finished.output.as_data(), format!("{BYTES} 403 {BYTES}\n"));
        assert!(matches!(finished.refusals[..], [Refusal::Network { port, .. }] if port == other_port));
        sandbox.close().await;
    }
}

#[tokio::test]
async fn the_guest_cannot_be_killed_traced_or_read() {
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        sandbox.sh("for signal in {1..64} SEGV BUS; do kill -$signal 1; done; kill -9 -1").await;
        let attempts = python("
import ctypes, os, resource
def fails(attempt):
    try:
        attempt()
    except OSError:
        return True
print(ctypes.CDLL(None).ptrace(16, 1, 0, 0) == -1, fails(lambda: open('/proc/1/mem')), fails(lambda: open('/proc/1/environ')),
      fails(lambda: open('/proc/1/fd/1', 'w')), fails(lambda: resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))))");
        assert_eq!(sandbox.ok(&attempts).await, "True True True True True");
        let status = sandbox
            .ok("grep -hE '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status /proc/1/status | cut -f2 | xargs")
            .await;
        assert_eq!(status, format!("{}1 2 ", "0000000000000000 ".repeat(5)).repeat(2).trim_end());
        assert_eq!(sandbox.ok("id -u").await, "1000");
        assert!(!sandbox.isolation().notes.iter().any(|note| note.contains("channel")));
        sandbox.close().await;
    }
}

#[tokio::test]
async fn a_command_can_slow_itself_but_not_the_guest_that_watches_it() {
    let attempts = python(&format!(
        "
import ctypes, os
def works(attempt):
    try:
        return attempt() != -1
    except PermissionError:
        return False
for pid in [1, os.getpid()]:
    print([works(attempt) for attempt in [
        lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
        lambda: os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0)),
        lambda: os.sched_setaffinity(pid, [min(os.sched_getaffinity(0))]),
        lambda: ctypes.CDLL(None).syscall({}, 1, pid, 3 << 13),
    ]].count(True))",
        libc::SYS_ioprio_set
    ));
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        assert_eq!(sandbox.ok(&attempts).await, "0\n4");
        sandbox.close().await;
    }
}

/// Makes a call, and prints its error's name.
fn call(number: libc::c_long, arguments: &str) -> String {
    format!("libc.syscall({number}, {arguments}); print(errno.errorcode[ctypes.get_errno()])\n")
}

const CALLER: &str = "import ctypes, errno\nlibc = ctypes.CDLL(None, use_errno=True)\n";

/// The arguments are invalid, so a call that got through would do nothing, and give another error.
#[tokio::test]
async fn dangerous_system_calls_are_refused_and_named() {
    let refused = [
        ("unshare", libc::SYS_unshare, "0x10000001"),
        ("clone", libc::SYS_clone, "0x10000200, 0, 0, 0, 0"),
        ("setns", libc::SYS_setns, "-1, 0"),
        ("mount", libc::SYS_mount, "1, 1, 1, 0, 0"),
        ("keyctl", libc::SYS_keyctl, "-1, 0, 0"),
        ("bpf", libc::SYS_bpf, "-1, 1, 8"),
        ("userfaultfd", libc::SYS_userfaultfd, "-1"),
        ("ioctl", libc::SYS_ioctl, "-1, ctypes.c_long(0x100005412), 0"),
        ("socket", libc::SYS_socket, "40, 99, 0"),
        ("socket", libc::SYS_socket, "17, 99, 0"),
        ("socket", libc::SYS_socket, "2, 3, 1000"),
        ("socket", libc::SYS_socket, "16, 1, 12"),
    ];
    let absent = [libc::SYS_clone3, libc::SYS_io_uring_setup, 1000, 0x4000_0000 | libc::SYS_getpid];
    let calls = refused.iter().map(|(_, number, arguments)| call(*number, arguments));
    let program: String = calls.chain(absent.map(|number| call(number, "0, 0"))).collect();
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        let finished = sandbox.sh(&python(&format!("{CALLER}{program}"))).await;
        assert_eq!(
            finished.output.as_data(),
            "EPERM\n".repeat(refused.len()) + &"ENOSYS\n".repeat(absent.len())
        );
        // An engine's own profile answers for most of them first.
        for (name, ..) in refused.iter().filter(|(name, ..)| rig.is_native() || *name == "ioctl") {
            let refusal = Refusal::Syscall { name: runner_record::Untrusted::new(*name) };
            assert!(finished.refusals.contains(&refusal), "{name}: {:?}", finished.refusals);
        }
        assert_eq!(sandbox.sh("true").await.refusals, []);
        sandbox.close().await;
    }
}

#[cfg(target_arch = "x86_64")]
#[tokio::test]
async fn the_32_bit_abi_is_closed() {
    // mov eax, 20 (getpid); int 0x80; ret
    let program = python(
        "
import ctypes, mmap
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex('b814000000cd80c3'))
print(ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))())",
    );
    for rig in Rig::each() {
        let mut sandbox = rig.start().await;
        // A kernel built without that ABI faults before the filter is asked.
        let code = sandbox.sh(&program).await.exit_code;
        assert!([128 + libc::SIGSYS, 128 + libc::SIGSEGV].contains(&code), "{code}");
        sandbox.close().await;
    }
}

#[tokio::test]
async fn the_policy_can_deny_and_allow_a_call() {
    let policy = "[syscalls]\ndeny = [{ name = 'flock', reason = 'test' }]\nallow = [{ name = 'ioctl', reason = 'test' }]";
    let program =
        format!("{CALLER}{}{}", call(libc::SYS_flock, "-1, 1"), call(libc::SYS_ioctl, "-1, 0x5412, 0"));
    for rig in Rig::each_with(policy) {
        let mut sandbox = rig.start().await;
        assert_eq!(sandbox.ok(&python(&program)).await, "EPERM\nEBADF");
        sandbox.close().await;
    }
}
