import glob, importlib.util, os, sys, sysconfig, venv

# Makes the virtual environment. Installing pip into it takes seconds, so it borrows this Python's.
home, seed, flags = sys.argv[1], sys.argv[2], sys.argv[3:]
shared = "--system-site-packages" in flags
if shared or not os.path.exists(home + "/pyvenv.cfg"):
    venv.create(home, system_site_packages=shared, symlinks=True)
if not os.path.exists(seed):
    os.makedirs(seed)
    pip = importlib.util.find_spec("pip")
    if pip:
        os.symlink(os.path.dirname(pip.origin), seed + "/pip")
    bundled = sysconfig.get_config_var("WHEEL_PKG_DIR") or sysconfig.get_path("stdlib") + "/ensurepip/_bundled"
    wheels = [] if pip else glob.glob(bundled + "/pip-*.whl")
    # Up to Python 3.11 every virtual environment had setuptools, and projects import it unasked.
    if not shared and sys.version_info < (3, 12):
        wheels += glob.glob(bundled + "/setuptools-*.whl")
    with open(glob.glob(home + "/lib/*/site-packages")[0] + "/seed.pth", "w") as paths:
        paths.write("\n".join([seed] + wheels) + "\n")
