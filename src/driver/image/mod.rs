//! Images and samplers. An image is rows of texels in ordinary device memory, so copies and
//! kernels reach it through the address space, and it counts against the tile's capacity.

mod copy;
mod format;
mod sampler;
mod shape;

use std::sync::Arc;

use zemock_engine::{Address, Argument, BoundImage};
use zemock_image::{Kind, Surface};

pub use copy::{Direction, Region};
pub use sampler::Sampler;
use shape::Placed;
pub use shape::Shape;

use super::memory::{self, Allocation, Origin, Owner, Placement, Removal, Request};
use super::{Context, Device};
use crate::error::Result;

/// What an image shares with its views.
enum Storage {
    Own(Removal),
    /// An allocation that the application may free.
    Lent(Arc<Allocation>),
}

impl Storage {
    fn allocation(&self) -> &Arc<Allocation> {
        match self {
            Self::Own(Removal(allocation)) | Self::Lent(allocation) => allocation,
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // A recorded list that names the image can then tell that it is gone.
        if let Self::Own(Removal(allocation)) = self {
            super::check::freeing(allocation);
            allocation.claim();
        }
    }
}

/// Where a new image keeps its texels.
pub enum Backing {
    Own(Origin),
    /// In an allocation of the application's, from this address on.
    Buffer(Address),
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
        context: &Context,
        device: &'static Device,
        shape: Shape,
        backing: Backing,
    ) -> Result<Self> {
        context.admit(device)?;
        let (planes, slice_pitch) = shape.place();
        let size = slice_pitch * u64::from(shape.size[2]);
        let (storage, start) = match backing {
            Backing::Own(origin) => {
                let allocation = allocate(device, size, origin)?;
                let start = allocation.address;
                (Storage::Own(Removal(allocation)), start)
            }
            Backing::Buffer(start) => {
                let is_buffer = shape.kind == Kind::Buffer;
                ensure!(is_buffer, UnsupportedFeature, "only a buffer image can lie in a buffer");
                let lent = context.find(start).filter(|found| found.holds(start, size));
                let lent = lent.ok_or_else(|| {
                    let place = memory::describe(start);
                    error!(InvalidArgument, "no allocation has {size} bytes at {start}: {place}")
                })?;
                (Storage::Lent(lent), start)
            }
        };
        Ok(Self { shape, storage: Arc::new(storage), start, planes, slice_pitch })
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
        self.storage.allocation()
    }

    pub fn size(&self) -> u64 {
        self.slice_pitch * u64::from(self.shape.size[2])
    }

    /// Between rows, and between slices or layers.
    pub fn pitches(&self) -> [u64; 2] {
        let row = self.planes[0].row_pitch;
        [row, if self.shape.kind == Kind::LineArray { row } else { self.slice_pitch }]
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
        let allocation = self.storage.allocation();
        ensure!(
            !allocation.is_freed(),
            InvalidArgument,
            "the image lies in {allocation}, now freed"
        );
        Ok(Address(self.start.0 + self.planes[0].offset))
    }
}

fn allocate(device: &'static Device, size: u64, origin: Origin) -> Result<Arc<Allocation>> {
    let limit = device.properties.totalSize.min(memory::MAX_SIZE);
    if size > limit {
        let why = error!(OutOfDeviceMemory, "the image has {size} bytes, and the device {limit}");
        return Err(why.quietly());
    }
    let request =
        Request { size, alignment: 0, placement: Placement::Device(device), relaxed: true };
    let allocation = Allocation::new(origin, device.driver, request, Owner::Image)?;
    memory::insert(&allocation);
    Ok(allocation)
}
