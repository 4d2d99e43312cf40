//! Calls into the library that cudarc loads, with cudarc's types but without its two traps: a
//! panic when a symbol is missing, and a result enum that a newer driver's code would fall outside.

use std::sync::OnceLock;

use cudarc::driver::sys;

use crate::driver::cuda::{CudaError, CudaResult};

/// The address of a function, given its name with a closing NUL.
pub fn locate(name: &str) -> CudaResult<usize> {
    static PRESENT: OnceLock<bool> = OnceLock::new();
    // SAFETY: loading NVIDIA's library runs its initialisers, which ask nothing of the caller.
    if !PRESENT.get_or_init(|| unsafe { sys::is_culib_present() }) {
        return Err(CudaError::NO_LIBRARY);
    }
    // SAFETY: the library is present and stays loaded; only the symbol's address is taken here.
    let symbol = unsafe { sys::culib().get::<*mut ()>(name.as_bytes()) };
    symbol.map(|symbol| symbol.expose_provenance()).map_err(|_| CudaError::NO_FUNCTION)
}

/// Calls a CUDA function. The arguments are checked against cudarc's declaration when compiling.
///
/// Each caller passes pointers to live locals, handles that the driver gave out and validates,
/// or host ranges checked against `Regions`.
macro_rules! call {
    ($name:ident($($argument:ident),*)) => {{
        static ADDRESS: std::sync::OnceLock<CudaResult<usize>> = std::sync::OnceLock::new();
        #[expect(non_camel_case_types, reason = "one type parameter is named after each argument")]
        #[allow(clippy::too_many_arguments, reason = "as many as the C function has")]
        fn invoke<$($argument),*>(
            address: usize,
            _declared: unsafe fn($($argument),*) -> cudarc::driver::sys::CUresult,
            $($argument: $argument),*
        ) -> CudaResult<()> {
            // SAFETY: the symbol has the declared parameters and returns a 32-bit code; see above
            // for the arguments.
            let code = unsafe {
                let pointer = std::ptr::with_exposed_provenance::<()>(address);
                std::mem::transmute::<*const (), unsafe extern "C" fn($($argument),*) -> u32>(pointer)($($argument),*)
            };
            if code == 0 { Ok(()) } else { Err(CudaError(code)) }
        }
        ADDRESS
            .get_or_init(|| super::cuda_call::locate(concat!(stringify!($name), "\0")))
            .and_then(|address| invoke(address, cudarc::driver::sys::$name, $($argument),*))
    }};
}

/// [`call`] with any expressions as arguments, each given the name that it has in `cuda.h`.
macro_rules! cuda {
    ($name:ident($($argument:ident $(: $value:expr)?),*)) => {{
        $($(let $argument = $value;)?)*
        super::cuda_call::call!($name($($argument),*))
    }};
}

pub(super) use {call, cuda};
