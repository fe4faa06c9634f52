//! Images and samplers. An image is rows of texels in ordinary device memory, so copies and
//! kernels reach it through the address space, and it counts against the tile's capacity.

mod copy;
mod format;
mod sampler;
mod shape;

use std::sync::Arc;

use zemock_exec::{Address, Argument, BoundImage};
use zemock_image::{Kind, Surface};

pub use copy::{Direction, Region};
pub use sampler::Sampler;
use shape::Placed;
pub use shape::Shape;

use crate::context::Context;
use crate::device::Device;
use crate::error::Result;
use crate::memory::{self, Allocation, Placement, Published, Request, Source};
use crate::observer::{Owner, Release};

/// What an image shares with its views.
struct Storage {
    context: Arc<Context>,
    allocation: Arc<Allocation>,
    /// None if the allocation is the application's, which may free it.
    own: Option<Published>,
}

impl Drop for Storage {
    fn drop(&mut self) {
        if self.own.is_some() {
            self.context.services.release(Release::Memory(&self.allocation));
            // A recorded list that names the image can then tell that it is gone.
            self.allocation.mark_freed();
        }
    }
}

/// Where a new image keeps its texels.
pub enum Backing {
    Own(Source),
    /// In an allocation of the application's, from this address on, and with the pitch that it has
    /// chosen for the rows of a 2D image.
    Buffer(Address, Option<u64>),
}

pub struct Image {
    shape: Shape,
    storage: Arc<Storage>,
    start: Address,
    /// One for each of the format's planes.
    planes: Vec<Placed>,
    slice_pitch: u64,
}

impl Image {
    pub fn new(
        context: &Arc<Context>,
        device: &Arc<Device>,
        shape: Shape,
        backing: Backing,
    ) -> Result<Self> {
        context.ensure_usable(device)?;
        let (mut planes, mut slice_pitch) = shape.place();
        if let (&Backing::Buffer(_, chosen), Kind::Image2D, [plane]) =
            (&backing, shape.kind, &mut planes[..])
        {
            let pitch =
                chosen.or(row_pitch(shape.size[0].into(), shape.pixels.texel())).unwrap_or(0);
            let fits = (plane.row_pitch..=u32::MAX.into()).contains(&pitch);
            ensure!(fits, InvalidArgument, "the rows of {shape} cannot have a pitch of {pitch}");
            (plane.row_pitch, slice_pitch) = (pitch, pitch * u64::from(plane.rows));
        }
        let size = slice_pitch * u64::from(shape.size[2]);
        let (allocation, own, start) = match backing {
            Backing::Own(source) => {
                let allocation = allocate(context, device, size, source)?;
                let start = allocation.address;
                (allocation.clone(), Some(context.publish(allocation)), start)
            }
            Backing::Buffer(start, _) => {
                let is_linear = matches!(shape.kind, Kind::Buffer | Kind::Image2D);
                card_rule!(is_linear, InvalidArgument, "{shape} cannot lie in an allocation");
                let lent = context.find(start).filter(|found| found.holds(start, size));
                let lent = lent.ok_or_else(|| {
                    let place = context.memory().describe(start);
                    error!(InvalidArgument, "no allocation has {size} bytes at {start}: {place}")
                })?;
                (lent, None, start)
            }
        };
        let storage = Arc::new(Storage { context: context.clone(), allocation, own });
        Ok(Self { shape, storage, start, planes, slice_pitch })
    }

    /// The same bytes in another shape: one plane's, or all if the layout stays the same.
    pub fn view(&self, mut shape: Shape, index: u32) -> Result<Self> {
        let (own, count) = (&self.shape, self.planes.len());
        let Some((&plane, format)) = self.planes.iter().zip(&own.pixels.planes).nth(index as usize)
        else {
            return Err(error!(InvalidArgument, "there is no plane {index} of {count}"));
        };
        let planes = if shape.pixels.planes.len() > 1 {
            ensure!(
                (shape.pixels.layout, shape.size, index) == (own.pixels.layout, own.size, 0),
                InvalidArgument,
                "a view with several planes must have the image's layout and size"
            );
            self.planes.clone()
        } else {
            // Intel's driver takes the frame's size for that of its smaller planes.
            if shape.size == own.size {
                (0..2).for_each(|i| shape.size[i] = shape.size[i].div_ceil(format.block[i]));
            }
            ensure!(
                shape.place().0[0].row_pitch <= plane.row_pitch
                    && shape.size[1] <= plane.rows
                    && shape.size[2] <= own.size[2],
                InvalidArgument,
                "{shape} in {} does not fit plane {index} of {own} in {}",
                shape.pixels,
                own.pixels
            );
            vec![plane]
        };
        Ok(Self { shape, storage: self.storage.clone(), planes, ..*self })
    }

    /// The same for an image and its views.
    pub fn allocation(&self) -> &Allocation {
        &self.storage.allocation
    }

    pub fn size(&self) -> u64 {
        self.slice_pitch * u64::from(self.shape.size[2])
    }

    /// Between rows, and between slices or layers.
    pub fn pitches(&self) -> [u64; 2] {
        let row = self.planes[0].row_pitch;
        [row, if self.shape.kind == Kind::Image1DArray { row } else { self.slice_pitch }]
    }

    /// The image as the argument of a kernel that declares the kind `wanted`.
    pub fn argument(&self, wanted: Kind) -> Result<Argument> {
        let Shape { kind, size, ref pixels } = self.shape;
        let format = pixels.format.ok_or_else(|| {
            error!(UnsupportedImageFormat, "no kernel takes an image in {pixels}").quietly()
        })?;
        // SYCL gives a 3D image for an array of 2D images.
        ensure!(
            kind.coordinates() == wanted.coordinates(),
            InvalidArgument,
            "the kernel takes a {wanted}, not {}",
            self.shape
        );
        let (row_pitch, slice_pitch) = (self.planes[0].row_pitch, self.slice_pitch);
        let surface = Surface { kind, size, row_pitch, slice_pitch, format };
        Ok(Argument::Image(Some(Arc::new(BoundImage { start: self.first_texel()?, surface }))))
    }

    fn first_texel(&self) -> Result<Address> {
        let allocation = &self.storage.allocation;
        ensure!(
            !allocation.is_freed(),
            InvalidArgument,
            "the image lies in {allocation}, now freed"
        );
        Ok(Address(self.start.0 + self.planes[0].offset))
    }
}

/// The bytes from row to row of a 2D image that lies in an allocation. Rows start at multiples of 128
/// bytes, or of 128 texels if those have three channels.
pub fn row_pitch(width: u64, texel: u64) -> Option<u64> {
    let alignment = if texel.is_power_of_two() { 128 } else { 128 * texel };
    width.checked_mul(texel)?.checked_next_multiple_of(alignment)
}

fn allocate(
    context: &Context,
    device: &Arc<Device>,
    size: u64,
    source: Source,
) -> Result<Arc<Allocation>> {
    let limit = device.properties.totalSize.min(memory::MAX_SIZE);
    if size > limit {
        let why = error!(OutOfDeviceMemory, "the image has {size} bytes, and the device {limit}");
        return Err(why.quietly());
    }
    let request = Request { source, ..Request::unlimited(size, Placement::Device(device.clone())) };
    context.create_allocation(request, Owner::Image)
}
