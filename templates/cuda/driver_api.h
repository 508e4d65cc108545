/* The parts of cuda.h and nvrtc.h that cellc calls, for cffi. Enumerations are ints, and handles
   are pointers. */

typedef struct {
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    void *hStream, *attrs;
    unsigned numAttrs;
} CUlaunchConfig;

int cuInit(unsigned flags);
int cuGetErrorString(int error, const char **text);
int cuDeviceGet(int *device, int ordinal);
int cuDeviceGetAttribute(int *value, int attribute, int device);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxPushCurrent_v2(void *context);
int cuCtxPopCurrent_v2(void **context);
int cuModuleLoadData(void **module, const void *image);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuFuncSetAttribute(void *function, int attribute, int value);
int cuOccupancyMaxActiveClusters(int *count, void *function, const CUlaunchConfig *config);
int cuLaunchKernel(void *function, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                   unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                   unsigned sharedMemBytes, void *stream, void **parameters, void **extra);

int nvrtcVersion(int *major, int *minor);
const char *nvrtcGetErrorString(int result);
int nvrtcCreateProgram(void **program, const char *source, const char *name, int headerCount,
                       const char *const *headers, const char *const *includeNames);
int nvrtcCompileProgram(void *program, int optionCount, const char *const *options);
int nvrtcGetProgramLogSize(void *program, size_t *size);
int nvrtcGetProgramLog(void *program, char *log);
int nvrtcGetCUBINSize(void *program, size_t *size);
int nvrtcGetCUBIN(void *program, char *cubin);
int nvrtcDestroyProgram(void **program);
