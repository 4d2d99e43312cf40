fn main() -> color_eyre::Result<()> {
    color_eyre::install()?;
    gpulinktop::driver::real::process::exit_now(gpulinktop::commands::run())
}
