//! `#[derive(Wire)]`: a struct crosses as its fields in order, and an enum as the number of its
//! variant and then that variant's fields. `crates/core/src/wire.rs` has the trait.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Fields, Ident, parse_macro_input};

#[proc_macro_derive(Wire)]
pub fn derive_wire(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let DeriveInput { ident, data, .. } = parse_macro_input!(input);
    let Parts { shape, read, write } = match &data {
        Data::Struct(data) => record(&ident, &data.fields),
        Data::Enum(data) => choice(&ident, data.variants.iter().map(|it| (&it.ident, &it.fields))),
        Data::Union(_) => panic!("a union cannot cross the wire"),
    };
    quote! {
        const _: () = {
            use crate::wire::{Reader, Shape, Wire, Writer};

            impl Wire for #ident {
                const SHAPE: &'static Shape = &#shape;

                #[inline]
                fn read(reader: &mut Reader) -> Self { #read }

                #[inline]
                fn write(self, writer: &mut Writer) { match self { #write } }
            }
        };
    }
    .into()
}

struct Parts {
    shape: TokenStream,
    /// An expression that builds the value.
    read: TokenStream,
    /// The match arms that take it apart.
    write: TokenStream,
}

fn record(name: &Ident, fields: &Fields) -> Parts {
    let Parts { shape, read, write } = fields_of(quote!(Self), fields, quote!());
    Parts { shape: quote!(Shape::Record(stringify!(#name), #shape)), read, write }
}

fn choice<'a>(name: &Ident, variants: impl Iterator<Item = (&'a Ident, &'a Fields)>) -> Parts {
    let (mut shapes, mut reads, mut writes) = (quote!(), quote!(), quote!());
    for (code, (variant, fields)) in (0u32..).zip(variants) {
        let Parts { shape, read, write } =
            fields_of(quote!(Self::#variant), fields, quote!(#code.write(writer);));
        shapes.extend(quote!((stringify!(#variant), #shape),));
        reads.extend(quote!(#code => #read,));
        writes.extend(write);
    }
    Parts {
        shape: quote!(Shape::Choice(stringify!(#name), &[#shapes])),
        read: quote! {
            match u32::read(reader) {
                #reads
                _ => panic!(concat!("an unknown ", stringify!(#name), " crossed the wire")),
            }
        },
        write: writes,
    }
}

fn fields_of(path: TokenStream, fields: &Fields, before: TokenStream) -> Parts {
    let names: Vec<_> =
        fields.iter().map(|it| it.ident.as_ref().expect("fields on the wire have names")).collect();
    let types = fields.iter().map(|field| &field.ty);
    Parts {
        shape: quote!(&[#((stringify!(#names), <#types as Wire>::SHAPE)),*]),
        read: quote!(#path { #(#names: Wire::read(reader)),* }),
        write: quote!(#path { #(#names),* } => { #before #(#names.write(writer);)* }),
    }
}
